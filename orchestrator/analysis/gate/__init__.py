"""Decides whether a run passes, and says why not."""
