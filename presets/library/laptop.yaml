name: laptop
description: A laptop's own speakers and microphone in a browser, with the WebRTC echo canceller.
device: laptop
distortion_pct: 3
room: office
noise: ventilation
snr_db: 35
echo_loss_db: 8
echo_delay_ms: 100
echo_control: webrtc
codec: opus
