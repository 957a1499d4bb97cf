"""What codecs and the network do to the caller's leg."""
