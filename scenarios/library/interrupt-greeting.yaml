name: interrupt-greeting
description: Cuts into the very first prompt.
check: stop
lines:
  interruption: Actually I need to change my appointment
steps:
  - {do: cut-in, say: "{interruption}", prompt: greeting, at: {into_ms: 300}}
