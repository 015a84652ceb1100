"""Code that runs inside a lab's containers. It imports neither NumPy nor the CLI."""
