"""Checks on words, which read the agent's trace."""
