"""Policies that are learned from simulated episodes."""

from stoplab.defender.learner.spsa import PAPER, Spsa

__all__ = ["PAPER", "Spsa"]
