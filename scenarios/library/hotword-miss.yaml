name: hotword-miss
description: Says a sensible phrase that is outside the grammar.
check: stop
lines:
  outside_grammar: The weather has been lovely all week
steps:
  - {do: cut-in, say: "{outside_grammar}", at: {into_ms: 800}, under_hotword: keep, expect: {heard: true}}
