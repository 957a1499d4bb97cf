name: poor-mobile
description: A weak mobile signal, transcoded on its way, with bursts of loss.
device: mobile
room: outdoors
noise: street
snr_db: 20
codec: amr-nb+gsm
loss_pct: 6
loss_burst_ms: 80
jitter_ms: 20
delay_ms: 120
