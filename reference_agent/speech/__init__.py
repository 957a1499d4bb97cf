"""An MRCPv2 speech server made of the agent's voice and ears. It has no dialogue: that is the client's."""
