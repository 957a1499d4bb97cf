"""The caller's side of SIP, SDP and RTP, with no I/O and no clock."""
