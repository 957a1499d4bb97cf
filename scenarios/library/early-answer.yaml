name: early-answer
description: Gives the order number while it is being asked for.
check: heard
lines:
  ask_for_question: I am calling about my order
  answer: Four seven two nine
assumes: [ask_for_question]
steps:
  - {do: take-turn, say: "{ask_for_question}"}
  - {do: cut-in, say: "{answer}", at: {into_ms: 2000}, under_hotword: keep, expect: {heard: true, moves_on: true}}
