"""The ways in, each thin."""
