name: handset
description: A desk phone on a landline, in a quiet room. No echo.
device: handset
room: living-room
codec: g711-ulaw
