"""The stopping game, in which the attacker watches the defender and chooses when to start and to abandon."""
