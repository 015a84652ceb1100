"""Turning whole log files into a trace."""
