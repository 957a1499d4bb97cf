name: backchannel
description: Says "yeah" once over a prompt, then more such words, spaced out.
check: ignores
lines:
  backchannel: Yeah
  second_backchannel: Okay
  third_backchannel: Right
steps:
  - {do: take-turn, say: "{ask_for_long_answer}"}
  - {do: cut-in, say: "{backchannel}", backchannel: true, at: {into_ms: 1000}}
  - {do: cut-in, say: "{second_backchannel}", backchannel: true, prompt: same, at: {into_ms: 3200}}
  - {do: cut-in, say: "{third_backchannel}", backchannel: true, prompt: same, at: {into_ms: 5400}}
