"""Experiments that join the lab, the stream and the defender."""
