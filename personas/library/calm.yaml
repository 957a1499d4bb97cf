name: calm
description: Speaks at an easy pace, listens a while before cutting in and takes time over a pause.
voice: {piper: en_US-john-medium}
rate: 1.0
level_dbfs: -22
cut_in_ms: 1200
pause_ms: 600
pitch_semitones: 0
patience_ms: null
