"""The database, which is the truth about every run, and the recordings beside it."""
