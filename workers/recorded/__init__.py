"""Measures overlaps in two-channel recordings of real calls."""
