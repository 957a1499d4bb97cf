name: office
description: A handset in a small office with quiet ventilation. No echo.
device: handset
room: office
noise: ventilation
snr_db: 30
codec: g711-ulaw
