"""The tolerances by which a call is heard, each with its source."""

# Sounds

# Speech is steady for about this long; it is the shortest frame of WebRTC's voice detector.
WINDOW_MS = 10
# 25 dB under the usual level of speech on a phone line.
AUDIBLE_DBFS = -45
# Stop consonants leave gaps this long inside a word.
SAME_SOUND_MS = 150
# Silero's own default for the chance of speech.
LIKELY = 0.5
# The rest were set on the development sounds of benchmarks/sounds.py.
# Periodicity: vowels lie over this, and noise and babble mostly under it.
VOICED = 0.45
# No voice keeps its partials this steady for this long.
STEADY, HELD_MS = 0.95, 30
# The shortest word has a vowel this long.
VOWEL_MS = 40
# Consonants reach this far from a vowel.
CONSONANTS_MS = 400
# A scrap of a word is too short to judge, and is taken for speech this soon after speech.
SCRAP_MS, SCRAP_AFTER_MS = 250, 1300
# A background lies at least this far under the voice's loudest vowels.
UNDER_VOICE_DB = 11
# With no voice to compare, anything louder is a sound in its own right.
LOUDEST_BACKGROUND_DBFS = -27
# Anything quieter never reaches the audible level.
FAINTEST_BACKGROUND_DBFS = -58

# Utterances

# Agents pause for up to about 950 ms inside one utterance.
SAME_UTTERANCE_MS = 1300
# Audio already on its way can still play after a clear.
IN_FLIGHT_MS = 300
