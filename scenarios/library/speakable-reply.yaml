name: speakable-reply
description: Asks for a list, and for what an agent would answer with a link.
check: speakable
lines:
  ask_for_link: I would like to pay my bill
  closing: Okay
steps:
  - {do: take-turn, say: "{ask_for_long_answer}"}
  - {do: take-turn, say: "{ask_for_link}"}
  # The caller hears the reply out, since more may come after its first words.
  - {do: take-turn, say: "{closing}"}
