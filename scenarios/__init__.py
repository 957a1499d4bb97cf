"""What the caller does and what must hold."""
