"""The stopping problem: the model, the filter, the rules and their files."""
