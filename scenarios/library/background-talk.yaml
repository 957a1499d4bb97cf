name: background-talk
description: Is silent while somebody else talks further off.
check: ignores
also: [no-phantom-turn]
lines:
  bystander: Have you seen where I left the car keys
steps:
  - {do: take-turn, say: "{ask_for_long_answer}"}
  - {do: cut-in, bystander: "{bystander}", at: {into_ms: 1000}}
