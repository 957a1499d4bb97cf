name: speakable-reply
description: Asks for a list, and for what an agent would answer with a link.
check: speakable
lines:
  ask_for_link: I would like to pay my bill
steps:
  - {do: take-turn, say: "{ask_for_long_answer}"}
  - {do: take-turn, say: "{ask_for_link}"}
