"""What the service accepts from people who are not its operator, and where it may connect."""
