"""Text calls: a transcript goes to the agent over HTTP, and its words and tool calls come back."""
