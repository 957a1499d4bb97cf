"""What the path does to sound: room, echo, noise, device and codec."""
