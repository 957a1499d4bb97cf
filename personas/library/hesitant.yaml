name: hesitant
description: Speaks slowly, stops for long mid-sentence and soon gives way.
voice: {piper: en_US-ljspeech-medium}
rate: 0.9
level_dbfs: -26
cut_in_ms: 2000
pause_ms: 1100
pitch_semitones: 1
patience_ms: 1000
