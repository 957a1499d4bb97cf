name: lossy-voip
description: A headset on congested Wi-Fi, with loss and jitter.
device: headset
room: office
codec: opus
loss_pct: 10
loss_burst_ms: 60
jitter_ms: 60
delay_ms: 80
