"""One dialect a file, each with no I/O."""
