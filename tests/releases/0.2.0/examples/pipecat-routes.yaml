# One interruption over each way into the Pipecat bot beside this file. Start the bot, then run the matrix:
#
#   uv run --script examples/pipecat_bot.py --port 8765
#   uv run talkover run examples/pipecat-routes.yaml
version: 1
name: pipecat-routes
agent:
  name: pipecat-bot
  version: "1.15.0"
  max_concurrent_calls: 4
  routes:
    twilio: {protocol: twilio, url: "ws://127.0.0.1:8765/ws"}
    telnyx: {protocol: telnyx, url: "ws://127.0.0.1:8765/ws"}
    plivo: {protocol: plivo, url: "ws://127.0.0.1:8765/ws"}
    exotel: {protocol: exotel, url: "ws://127.0.0.1:8765/ws"}
    web: {protocol: pipecat, url: "ws://127.0.0.1:8765/ws-client"}
matrix:
  scenario: interrupt-greeting
