"""The sockets of each protocol's calls."""
