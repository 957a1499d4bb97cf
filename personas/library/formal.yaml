name: formal
description: Speaks evenly, lets a sentence finish and starts again if talked over for long.
voice: {piper: en_GB-cori-high}
rate: 1.0
level_dbfs: -23
cut_in_ms: 1800
pause_ms: 500
pitch_semitones: 0
patience_ms: 1800
