"""The user's files that a matrix or a command names: audio, cases and spreadsheets."""
