name: interrupt
description: Cuts in mid-word, early in one prompt and later in the next.
check: stop
steps:
  - {do: cut-in, say: Actually I need to change my appointment}
  - {do: cut-in, say: Sorry I meant the one on Tuesday morning, later_ms: 1500}
