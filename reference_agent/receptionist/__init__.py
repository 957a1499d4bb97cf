"""What the agent understands and says, aloud and in writing."""
