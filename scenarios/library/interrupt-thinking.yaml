name: interrupt-thinking
description: Speaks again while the agent thinks, and in the next turn only coughs.
check: fresh-reply
lines:
  question: What are your opening hours
  ask_for_offer: I would like to book an appointment
  afterthought: And it has to be in the afternoon because I work mornings
steps:
  - {do: take-turn, say: "{question}"}
  - {do: take-turn, say: "{ask_for_offer}"}
  - {do: resume, say: "{afterthought}", later_ms: 150, expect: {heard: true}}
  - {do: take-turn, say: "{question}"}
  - {do: resume, sound: cough, later_ms: 150}
