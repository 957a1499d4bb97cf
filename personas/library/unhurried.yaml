name: unhurried
description: Speaks slowly, listens for long and takes long pauses.
voice: {piper: en_US-john-medium}
rate: 0.85
level_dbfs: -24
cut_in_ms: 2500
pause_ms: 900
pitch_semitones: 0
patience_ms: 2500
augment:
  - PitchShift: {min_semitones: -1.5, max_semitones: 1.5}
