"""Rooms, devices, echo and echo control."""
