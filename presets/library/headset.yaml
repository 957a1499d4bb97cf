name: headset
description: A wired headset on a wideband softphone, with a trace of echo from the earpiece.
device: headset
room: office
noise: ventilation
snr_db: 40
echo_loss_db: 50
echo_delay_ms: 60
codec: g722
