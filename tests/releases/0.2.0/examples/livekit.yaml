# Four experiments on the LiveKit agent beside this file. talkover starts it, and plays its server:
#
#   uv run talkover run examples/livekit.yaml
#
# The gate fails, on purpose: by default a LiveKit agent is deaf at first, and nothing here cancels echo.
# - With min_duration 0.3 and 0.9 s, it stops about 0.5 and 1.0 s after a barge-in at 3.5 s.
# - It stops 2.7 s after a barge-in at 0.3 s, because aec_warmup_duration mutes the caller for its first 3 s of speech.
# - Once those 3 s are over, its own echo interrupts it.
# - It pauses 2.4 s for a cough, which passes unless agent.policy.noise is continue.
version: 1
name: livekit
agent:
  name: livekit-agent
  version: "1.8.10"
  command: >-
    LIVEKIT_URL=ws://127.0.0.1:7880 LIVEKIT_API_KEY=devkey LIVEKIT_API_SECRET=secret
    uv run --script livekit_agent.py start
  max_concurrent_calls: 2  # each call is a process of the agent's
  routes:
    room:
      protocol: livekit
      url: ws://127.0.0.1:7880
      parameters: {min_duration: "{settings.min_duration}"}  # sent as the job's metadata
matrix:
  scenario:
    - name: cut-in-late
      check: stop
      steps: [{do: cut-in, say: Actually I need to change my appointment, prompt: greeting, at: {into_ms: 3500}}]
    - name: cut-in-early
      check: stop
      steps: [{do: cut-in, say: Actually I need to change my appointment, prompt: greeting, at: {into_ms: 300}}]
    - name: noise
      check: ignores
      steps:
        - {do: cut-in, sound: cough, prompt: greeting, at: {into_ms: 3500}}
        - {do: take-turn, say: Actually I need to change my appointment}
    - {name: silent, check: completes, steps: [{do: listen, prompt: greeting}]}
  preset: [clean, {name: loud-echo, echo_loss_db: 6, echo_delay_ms: 120}]
  settings.min_duration: [0.3, 0.9]
  exclude:
    # Only `cut-in-late` varies min_duration: how fast does the agent stop?
    - {scenario: [cut-in-early, noise, silent], settings.min_duration: 0.9}
    # Only `silent` has echo: does the agent interrupt itself?
    - {scenario: [cut-in-late, cut-in-early, noise], preset: loud-echo}
    - {scenario: silent, preset: clean}
limits:
  stop_ms: 1500
  max_call_s: 22  # an agent that answers its own echo never ends a call
  connect_s: 90  # the first start installs the agent
