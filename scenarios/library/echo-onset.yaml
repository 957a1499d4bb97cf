name: echo-onset
description: Is silent between turns, while the start of each reply echoes back.
check: completes
also: [no-phantom-turn]
lines:
  question: What are your opening hours
steps:
  - {do: take-turn, say: "{question}"}
  - {do: take-turn, say: "{ask_for_long_answer}"}
  - {do: listen}
