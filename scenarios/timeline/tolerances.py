"""The tolerances by which a call is heard, each with its source."""

# Sounds

# Speech is steady for about this long; it is the shortest frame of WebRTC's voice detector.
WINDOW_MS = 10
# 25 dB under the usual level of speech on a phone line.
AUDIBLE_DBFS = -45
# Stop consonants leave gaps this long inside a word.
SAME_SOUND_MS = 150

# Utterances

# Agents pause for up to about 950 ms inside one utterance.
SAME_UTTERANCE_MS = 1300
# Audio already on its way can still play after a clear.
IN_FLIGHT_MS = 300
