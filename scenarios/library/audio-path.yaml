name: audio-path
description: Says a known sentence, and listens to a known prompt.
check: audio-path
lines:
  question: What are your opening hours
  known_prompt: The clinic is open from eight in the morning until six in the evening on every weekday
assumes: [known_prompt]
steps:
  - {do: take-turn, say: "{question}", expect: {heard: true, reply_has: "{known_prompt}"}}
  - {do: listen}
