"""Conclusions drawn from stored calls."""
