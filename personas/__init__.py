"""Who calls: the persona model, voices and the built-in library."""
