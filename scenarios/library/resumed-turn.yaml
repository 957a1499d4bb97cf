name: resumed-turn
description: Goes on just as the agent takes the turn to be over.
check: fresh-reply
lines:
  question: What are your opening hours
  ask_for_offer: I would like to book an appointment
  afterthought: And it has to be in the afternoon because I work mornings
steps:
  - {do: take-turn, say: "{question}"}
  - {do: take-turn, say: "{ask_for_offer}"}
  - {do: resume, say: "{afterthought}"}
