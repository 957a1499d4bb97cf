name: impatient
description: Speaks fast and loud, cuts in early and barely pauses.
voice: {piper: en_US-john-medium}
rate: 1.25
level_dbfs: -19
cut_in_ms: 600
pause_ms: 300
pitch_semitones: 0
patience_ms: 900
