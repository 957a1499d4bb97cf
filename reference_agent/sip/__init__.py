"""The agent's end of SIP and RTP. It shares no code with the caller's."""
