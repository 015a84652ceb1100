"""The optimal policy, and how far others are from it."""
