"""Pure functions from a recording to verdicts with evidence."""
