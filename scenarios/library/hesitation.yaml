name: hesitation
description: Pauses in the middle of a sentence, then finishes it.
check: waits
lines:
  before_pause: I would like to move my appointment to
  after_pause: some time next Tuesday in the afternoon
steps:
  - {do: take-turn, say: ["{before_pause}", "{after_pause}"]}
