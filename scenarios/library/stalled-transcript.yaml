name: stalled-transcript
description: Says one word, for which a recogniser may never give a final transcript.
check: settles
lines:
  ask_for_confirmation: Please cancel my appointment
  confirmation: "Yes"
steps:
  - {do: take-turn, say: "{ask_for_confirmation}"}
  - {do: take-turn, say: "{confirmation}"}
