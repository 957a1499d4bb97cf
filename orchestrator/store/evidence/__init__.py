"""What is known of a call besides its audio: its trace, spans and timeline."""
