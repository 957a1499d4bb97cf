"""Searches that choose their next calls by the results so far."""
