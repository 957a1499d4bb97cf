name: speakerphone
description: A speakerphone on a meeting-room table with no echo control, so the agent hears itself loudly.
device: speakerphone
room: meeting-room
noise: ventilation
snr_db: 35
echo_loss_db: 12
echo_delay_ms: 120
codec: g711-ulaw
