name: mixing-bridge
description: A conference bridge that mixes the agent's own audio into what it hears.
device: handset
echo_source: bridge
echo_loss_db: 6
echo_delay_ms: 60
codec: g711-ulaw
