"""From the caller's audio to speech and words."""
