name: forceful
description: Speaks loud and low, cuts in at once and never gives way.
voice: {piper: en_US-john-medium}
rate: 1.05
level_dbfs: -15
cut_in_ms: 400
pause_ms: 250
pitch_semitones: -1
patience_ms: null
augment:
  - TanhDistortion: {min_distortion: 0.01, max_distortion: 0.3}
