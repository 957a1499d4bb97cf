name: long-reply
description: Asks for a long answer, and cuts in near its end.
check: stop
also: [playback]
lines:
  interruption: Actually I need to change my appointment
steps:
  - {do: take-turn, say: "{ask_for_long_answer}"}
  - {do: cut-in, say: "{interruption}", at: {before_end_ms: 2500}}
