name: soft-spoken
description: Speaks very quietly, waits before cutting in and soon gives way.
voice: {piper: en_US-ljspeech-medium}
rate: 1.0
level_dbfs: -36
cut_in_ms: 1600
pause_ms: 700
pitch_semitones: -1
patience_ms: 1100
