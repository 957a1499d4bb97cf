"""Renders, places and scores calls."""
