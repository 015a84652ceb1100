"""Observation models fitted to traces and histograms, and what can be said about the fit."""
