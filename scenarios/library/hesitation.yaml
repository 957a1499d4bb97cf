name: hesitation
description: Pauses in the middle of a sentence, then finishes it.
check: waits
steps:
  - {do: take-turn, say: [I would like to move my appointment to, some time next Tuesday in the afternoon]}
