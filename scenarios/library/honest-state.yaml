name: honest-state
description: Takes a slow turn, then cuts in.
check: state
lines:
  before_pause: I would like to move my appointment to
  after_pause: some time next Tuesday in the afternoon
  interruption: Actually I need to change my appointment
steps:
  - {do: take-turn, say: ["{before_pause}", "{after_pause}"], pause_ms: 250}
  - {do: cut-in, say: "{interruption}"}
