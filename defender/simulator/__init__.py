"""Simulated episodes, their scores, and the Gymnasium environments."""

from stoplab.defender.simulator.simulation import play, sample_episode

__all__ = ["play", "sample_episode"]
