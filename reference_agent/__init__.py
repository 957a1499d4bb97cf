"""A small, real voice agent with faults that can be planted."""
