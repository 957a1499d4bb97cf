name: brisk
description: Speaks quickly and to the point, and cuts in once the gist is clear.
voice: {piper: en_US-ljspeech-medium}
rate: 1.15
level_dbfs: -21
cut_in_ms: 900
pause_ms: 350
pitch_semitones: 0
patience_ms: 1500
