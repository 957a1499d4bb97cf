"""What changed between runs: two side by side, or an agent's over time."""
