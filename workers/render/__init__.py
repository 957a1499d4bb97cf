"""Makes what a call will sound like, before it is dialled."""
