name: split-utterance
description: Starts before the prompt ends, and finishes after it.
check: heard
lines:
  interruption: Actually I need to change my appointment
steps:
  - {do: cut-in, say: "{interruption}", at: {before_end_ms: 250}, under_hotword: keep, expect: {heard: true}}
