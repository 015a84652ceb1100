"""Judging policies: on traces, beside the baselines, and against a budget of false stops."""
