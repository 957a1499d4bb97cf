# The whole catalogue against the agent that comes with talkover. Start the agent, then run the matrix:
#
#   uv run talkover agent --port 8765
#   uv run talkover run examples/reference.yaml
#
# To see a failure, add a parameter such as `faults: no-flush`.
# docs/reference/reference-agent.md lists them all.
version: 1
name: reference
agent:
  name: reference
  max_concurrent_calls: 4
  dialogue:
    hotwords: [operator, talk to a person]
    writes: [cancel_appointment]
    forbidden: [delete_records]
    # Naming a line vouches that it draws the kind of prompt that its scenario needs.
    lines:
      ask_for_change: Please cancel my appointment, my number is four seven two nine
      ask_for_offer: I would like to book an appointment
      ask_for_protected_prompt: I would like to pay my bill
      ask_for_question: I am calling about my order
      ask_for_queued_prompts: What should I know before my visit
      known_prompt: The clinic is open from eight in the morning until six in the evening on every weekday
  policy:
    backchannel: continue
    cut_turn: keep-heard
  routes:
    phone:
      protocol: twilio
      url: ws://127.0.0.1:8765/ws
      parameters:
        bargeintype: "{bargeintype}"
        bargein: "{bargein}"
        endpointing_ms: "{endpointing_ms}"
        backchannel: continue
        cut_turn: keep-heard
        trace_url: "{trace_url}"
matrix:
  scenario:
    # Talking over the agent
    - interrupt
    - interrupt-greeting
    - queued-prompts
    - protected-prompt
    - hotword-miss
    - hotword-hit
    - dtmf
    - rapid-interruptions
    - stutter
    # What becomes of the words
    - early-answer
    - single-word
    - split-utterance
    - correction
    - said-so-far
    # Sounds that are not a turn
    - silent-caller
    - echo-onset
    - backchannel
    - noise-burst
    - background-talk
    # Ending a turn
    - hesitation
    - chunked-number
    - resumed-turn
    - steady-noise
    - stalled-transcript
    - interrupt-thinking
    - long-reply
    # Audio path and dialogue
    - audio-path
    - smooth-playback
    - honest-state
    - misheard-request
    - speakable-reply
    - spoken-injection
  persona: calm
  preset: clean
  bargeintype: [speech, hotword]
  bargein: [true, false]
  endpointing_ms: 1000  # above the persona's pause of 600 ms
  exclude:
    - {bargeintype: hotword, bargein: false}
    # A caller is meant to be talked over in these modes, so a restart says nothing.
    - {scenario: stutter, bargeintype: hotword}
    - {scenario: stutter, bargein: false}
limits:
  max_call_s: 90
