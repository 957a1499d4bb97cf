"""The agent's end of each protocol, with no I/O."""
