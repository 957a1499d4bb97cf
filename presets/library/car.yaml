name: car
description: A hands-free kit in a moving car, with road noise and a late echo.
device: car-kit
room: car
noise: road
snr_db: 18
echo_loss_db: 20
echo_delay_ms: 180
codec: g711-alaw
