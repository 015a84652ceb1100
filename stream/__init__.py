"""Events to one observation a step."""
