name: queued-prompts
description: Cuts into the first of three prompts, of which the last is protected.
check: stop
lines:
  ask_for_queued_prompts: What should I know before my visit
  queued_words: parking
  last_queued_words: insurance
  interruption: Actually I need to change my appointment
assumes: [ask_for_queued_prompts]
steps:
  - {do: take-turn, say: "{ask_for_queued_prompts}"}
  - do: cut-in
    say: "{interruption}"
    at: {into_ms: 1000}
    queued: true
    expect: {reply_lacks: ["{queued_words}", "{last_queued_words}"]}
