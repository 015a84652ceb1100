"""The two tables that all parts exchange, steps and events, and their files."""
