# Interrupts the Pipecat bot beside this file over WebRTC, as a browser would. talkover starts the bot:
#
#   uv run talkover run examples/pipecat-webrtc.yaml
version: 1
name: pipecat-webrtc
agent:
  name: pipecat-bot
  version: "1.15.0"
  command: uv run --script pipecat_bot.py --port 8765
  max_concurrent_calls: 2
  routes:
    web:
      protocol: webrtc
      url: http://127.0.0.1:8765/api/offer
      parameters: {start_secs: "{settings.start_secs}"}  # sent as the offer's request_data
matrix:
  scenario: interrupt-greeting
  settings.start_secs: [0.1, 0.5]
limits:
  stop_ms: 1000
