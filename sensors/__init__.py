"""IDS alerts and login records, read from a live lab or from a user's files."""
