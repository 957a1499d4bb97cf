"""MRCPv2 (RFC 6787), from the side of an IVR platform."""
