"""Events to one observation a step, and the traces that store them."""
