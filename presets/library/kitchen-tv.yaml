name: kitchen-tv
description: A phone on speaker in a kitchen, with a television on.
device: mobile
room: kitchen
noise: [kitchen, television]
snr_db: 15
echo_loss_db: 30
echo_delay_ms: 160
codec: amr-nb
