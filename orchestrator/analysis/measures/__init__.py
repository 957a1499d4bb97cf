"""Figures counted from a run's calls."""
