"""What the caller does, and what a fault-free agent does about it."""
