name: clean
description: The caller's voice alone, with no room, noise, echo, delay or loss.
