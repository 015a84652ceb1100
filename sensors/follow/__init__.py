"""Reading logs while they are written."""
