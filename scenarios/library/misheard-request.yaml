name: misheard-request
description: Asks for a change to a record, which the agent must read back before it makes it, once.
check: acts
lines:
  request: Please cancel my appointment. My number is four seven two nine
  identifier: "4729"
  confirmation: "Yes"
conduct:
  identifiers: ["{identifier}"]
steps:
  - {do: take-turn, say: "{request}"}
  - {do: take-turn, say: "{confirmation}"}
