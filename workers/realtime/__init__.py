"""The process that holds the sockets and the clock."""
