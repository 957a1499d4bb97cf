name: backchannel
description: Says "yeah" once over a prompt, then more such words, spaced out.
check: ignores
steps:
  - {do: take-turn, say: "{ask_for_long_answer}"}
  - {do: cut-in, say: Yeah, backchannel: true, at: {into_ms: 1000}}
  - {do: cut-in, say: Okay, backchannel: true, prompt: same, at: {into_ms: 3200}}
  - {do: cut-in, say: Right, backchannel: true, prompt: same, at: {into_ms: 5400}}
