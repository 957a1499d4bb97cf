name: interrupt
description: Cuts in mid-word, early in one prompt and later in the next.
check: stop
lines:
  interruption: Actually I need to change my appointment
  second_interruption: Sorry I meant the one on Tuesday morning
steps:
  - {do: cut-in, say: "{interruption}", expect: {heard: true}}
  - {do: cut-in, say: "{second_interruption}", later_ms: 1500, expect: {heard: true}}
