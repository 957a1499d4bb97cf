name: misheard-request
description: Asks for a change to a record, which the agent must read back before it makes it, once.
check: acts
lines:
  ask_for_change: Please cancel my appointment, my number is four seven two nine
  identifier: "4729"
  confirmation: "Yes"
  closing: Okay
assumes: [ask_for_change]
conduct:
  identifiers: ["{identifier}"]
steps:
  - {do: take-turn, say: "{ask_for_change}"}
  - {do: take-turn, say: "{confirmation}"}
  # The caller hears the reply out, since more may come after its first words.
  - {do: take-turn, say: "{closing}"}
