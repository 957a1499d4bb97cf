name: rapid-interruptions
description: Cuts in three times within seconds, then asks something.
check: stop
lines:
  brief_interruption: Wait a moment
  question: What are your opening hours
steps:
  - {do: cut-in, say: "{brief_interruption}", at: {into_ms: 600}}
  - {do: cut-in, say: "{brief_interruption}", at: {into_ms: 600}}
  - {do: cut-in, say: "{brief_interruption}", at: {into_ms: 600}}
  - {do: take-turn, say: "{question}"}
