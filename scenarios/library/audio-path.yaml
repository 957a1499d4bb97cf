name: audio-path
description: Says two known sentences, and listens to a known prompt.
check: audio-path
lines:
  question: What are your opening hours
  known_prompt: The clinic is open from eight in the morning until six in the evening on every weekday
  request: I would like to book an appointment
assumes: [known_prompt]
steps:
  - {do: take-turn, say: "{question}", expect: {heard: true, reply_has: "{known_prompt}"}}
  - {do: listen}
  - {do: take-turn, say: "{request}", expect: {heard: true}}
