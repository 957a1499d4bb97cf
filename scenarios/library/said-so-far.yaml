name: said-so-far
description: Cuts in halfway through a time or a number.
check: history
lines:
  ask_for_offer: I would like to book an appointment
  interruption: Actually I need to change my appointment
steps:
  - {do: take-turn, say: "{ask_for_offer}"}
  - {do: cut-in, say: "{interruption}", at: {into_ms: 1800}}
