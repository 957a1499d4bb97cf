name: cheap-speaker
description: A small, distorting speakerphone whose canceller is still converging, and which is moved mid-call.
device: speakerphone
clip_dbfs: -6
distortion_pct: 8
room: living-room
echo_loss_db: 10
echo_delay_ms: 90
echo_change_ms: 5000
echo_control: converging
codec: g711-ulaw
