# What stops the Pipecat bot beside this file, and what does not. Start the bot, then run the matrix:
#
#   uv run --script examples/pipecat_bot.py --port 8765
#   uv run talkover run examples/pipecat-modes.yaml
#
# The gate fails, on purpose: the bot stops for "yeah" and "okay", and ignores keys.
version: 1
name: pipecat-modes
agent:
  name: pipecat-bot
  version: "1.15.0"
  max_concurrent_calls: 4
  policy: {backchannel: continue}
  routes:
    phone:
      protocol: twilio
      url: ws://127.0.0.1:8765/ws
      parameters:
        mute: {axis: bargein, values: {true: "{settings.mute}", false: always}}
        allow_interruptions: "{kill_on_barge_in}"
matrix:
  # Only its greeting is long enough for two sounds, and it stops as its replies do.
  scenario:
    - {name: yeah, check: ignores, steps: [{do: cut-in, say: Yeah yeah yeah, backchannel: true, prompt: greeting}]}
    - {name: okay, check: ignores, steps: [{do: cut-in, say: Okay, backchannel: true, prompt: greeting}]}
    - name: noises
      check: ignores
      steps:
        - {do: cut-in, sound: bark, prompt: greeting, at: {into_ms: 1000}}
        - {do: cut-in, sound: door, prompt: same, at: {into_ms: 3500}}
    - dtmf
    - interrupt-greeting
    - name: protected-greeting
      check: stop
      steps:
        - {do: cut-in, say: I need to change it, prompt: greeting, protected: true}
        - {do: cut-in, say: Wait a moment, at: {into_ms: 1200}}
  # The bot needs about 350 ms of speech to stop, so it often misses one "yeah", or a quick "okay".
  persona: {name: drawling, extends: calm, rate: 0.7, level_dbfs: -20}
  bargein: [true, false]
  kill_on_barge_in: [true, false]
  settings.mute: [never, greeting]
  exclude:
    # Only `interrupt-greeting` varies the mode, and only `protected-greeting` mutes the greeting.
    - {scenario: [yeah, okay, noises, dtmf, protected-greeting], bargein: false}
    - {scenario: [yeah, okay, noises, dtmf, protected-greeting], kill_on_barge_in: false}
    - {bargein: false, kill_on_barge_in: false}
    - {scenario: interrupt-greeting, bargein: true, kill_on_barge_in: true}
    - {scenario: [yeah, okay, noises, dtmf, interrupt-greeting], settings.mute: greeting}
    - {scenario: protected-greeting, settings.mute: never}
repeats: 2
