"""The call engine: no I/O and no clock."""
