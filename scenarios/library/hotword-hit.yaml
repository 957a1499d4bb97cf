name: hotword-hit
description: Says the hotword; then other words, so that the call shows which mode is in force.
check: stop
lines:
  outside_grammar: The weather has been lovely all week
steps:
  - {do: cut-in, say: "{longest_hotword}"}
  - {do: cut-in, say: "{outside_grammar}", at: {into_ms: 800}, under_hotword: keep}
