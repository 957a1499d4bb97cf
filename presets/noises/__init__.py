"""Background noise: what may be named, how it is made, and how a call mixes it."""
