"""Runs and their calls: storing, finding and replaying them, and their changes of state."""
