"""The hosted platforms: the request that opens a call, and the dialect of that call."""
