# Calls the reference agent of docker-compose.yml:
#
#   talkover run examples/compose.yaml --server http://127.0.0.1:8000
version: 1
name: compose
agent:
  name: reference-agent
  max_concurrent_calls: 6
  routes:
    phone: {protocol: twilio, url: "ws://agent:8765/ws"}
matrix:
  scenario: [interrupt, silent-caller]
  preset: [clean, office]
