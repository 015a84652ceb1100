"""A policy that follows live logs and advises."""
