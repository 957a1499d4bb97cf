# Three experiments on the Pipecat bot beside this file. Start the bot, then run the matrix:
#
#   uv run --script examples/pipecat_bot.py --port 8765
#   uv run talkover run examples/pipecat.yaml
#
# The gate fails, on purpose: the bot has no echo canceller, and short thresholds cut callers off.
version: 1
name: pipecat
agent:
  name: pipecat-bot
  version: "1.15.0"
  max_concurrent_calls: 4  # each call costs the bot about 15% of a core
  routes:
    phone:
      protocol: twilio
      url: ws://127.0.0.1:8765/ws
      parameters:
        start_secs: "{settings.start_secs}"
        stop_secs: "{endpointing_s}"
        speech_timeout: "0"  # Pipecat adds this to stop_secs
matrix:
  scenario:
    - interrupt
    - silent-caller
    - {name: pause-300, extends: hesitation, pause_ms: 300}
    - {name: pause-700, extends: hesitation, pause_ms: 700}
  preset:
    - clean
    - {name: echo-20, echo_loss_db: 20, echo_delay_ms: 120}
    - {name: echo-45, echo_loss_db: 45, echo_delay_ms: 120}
  settings.start_secs: [0.2, 0.1, 0.5]
  endpointing_ms: [500, 200, 1400]
  exclude:
    # Only `interrupt` varies start_secs: how fast does the bot stop?
    - {scenario: [silent-caller, pause-300, pause-700], settings.start_secs: [0.1, 0.5]}
    # Only `silent-caller` has echo: does the bot interrupt itself?
    - {scenario: [interrupt, pause-300, pause-700], preset: [echo-20, echo-45]}
    - {scenario: silent-caller, preset: clean}
    # Only the pauses vary endpointing: what does patience cost in reply latency?
    - {scenario: [interrupt, silent-caller], endpointing_ms: [200, 1400]}
repeats: 3
