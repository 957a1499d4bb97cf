"""What a call leaves behind: its tracks and events, the agent's trace, and the turns of a text call."""
