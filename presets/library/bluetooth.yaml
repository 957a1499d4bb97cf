name: bluetooth
description: Bluetooth earbuds on a mobile call, which add delay and a little loss.
device: bluetooth-headset
room: living-room
noise: pink
snr_db: 35
echo_loss_db: 42
echo_delay_ms: 240
codec: amr-nb
loss_pct: 1
delay_ms: 60
