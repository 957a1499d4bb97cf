name: protected-prompt
description: Speaks and presses keys during a prompt that may not be interrupted, then cuts into the next.
check: stop
lines:
  ask_for_protected_prompt: I would like to pay my bill
  interruption: Actually I need to change my appointment
  second_interruption: Sorry I meant the one on Tuesday morning
assumes: [ask_for_protected_prompt]
steps:
  - {do: take-turn, say: "{ask_for_protected_prompt}"}
  - {do: resume, press: "1", later_ms: 100}
  - {do: cut-in, say: "{interruption}", at: {into_ms: 700}, protected: true, expect: {heard: true}}
  - {do: cut-in, press: "5", prompt: same, at: {into_ms: 4500}, protected: true, under_hotword: keep, expect: {heard: true}}
  - {do: cut-in, say: "{second_interruption}"}
