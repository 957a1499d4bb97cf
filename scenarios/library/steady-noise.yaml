name: steady-noise
description: Finishes a request in a car, unless the preset has noise of its own.
check: replies
noise: road
snr_db: 15
lines:
  question: What are your opening hours
steps:
  - {do: take-turn, say: "{question}"}
