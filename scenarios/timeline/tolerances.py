"""The tolerances by which a call is heard, each with its source."""

# Sounds

# Speech is steady for about this long; it is the shortest frame of WebRTC's voice detector.
WINDOW_MS = 10
# 25 dB under the usual level of speech in a phone call.
AUDIBLE_DBFS = -45
# Stop consonants leave gaps this long inside a word.
SAME_SOUND_MS = 150
# Silero's own default for the chance of speech.
LIKELY = 0.5
# The rest were set on the development sounds of benchmarks/sounds.py.
# Each stretch of speech reaches this chance somewhere.
SURE, SURE_AT_WRONG_RATE = 0.6, 0.85
# Periodicity: vowels lie over this, and noise and babble mostly under it.
VOICED = 0.35
# Few voices average this much periodicity.
PURE = 0.8
# Steadiness: a voice passes the first only for moments, and averages well under the second.
STEADY, TUNEFUL = 0.88, 0.6
# The shortest word has a vowel this long.
VOWEL_MS = 40
# Consonants reach this far from a vowel.
CONSONANTS_MS = 400
# A scrap of a word is too short to judge, and is taken for speech this soon after speech.
SCRAP_MS, SCRAP_AFTER_MS = 250, 1300
# Vowels are looked for this far over a track's quietest moments.
OVER_FLOOR_DB = 5
# A background's own peaks stay under this, and a voice 12 dB over it passes it.
BACKGROUND_PEAKS_DB = 15
# Few of a background's windows lie this far over its RMS.
OVER_BACKGROUND_DB = 7
# With no voice to compare, anything louder is a sound in its own right.
LOUDEST_BACKGROUND_DBFS = -27
# Anything quieter never reaches the audible level.
FAINTEST_BACKGROUND_DBFS = -58

# Edges. The figures are from sentences of three Piper voices, whole and cut at random.

EDGE_MS = 20
# Speech dies away; it does not fall from 7 dB over the audible level by 25 dB at once.
ABRUPT_OVER_AUDIBLE_DB, ABRUPT_FALL_DB = 7, 25
# Over a background 20 dB down, 6 cuts in 10 fall by this much at once, undecayed, and 1 natural end in 100.
ABRUPT_STEP_DB, UNDECAYED_DB = 14, 5
# A sentence that was trimmed at -40 dBFS ends further than this under the voice's usual level.
TRIMMED_END_DB = 12
# Below this a track is silent. A natural end takes 60 ms or more to get there, and a fade-out under 25.
SILENT_DBFS, NATURAL_TAIL_MS, FADE_TAIL_MS = -66, 50, 25
# No natural onset was within 14 dB of the voice's usual level in its first 5 ms out of silence.
MID_WORD_ONSET_DB = 12
# The two sides of a splice: 6 in 10 true ones are this alike, and 1 in 1,000 new sentences.
SPLICE_SHAPE_DB, SPLICE_LEVEL_DB, SPLICE_RISE_DB, STRONG_UNDER_USUAL_DB = 1.8, 5, 3, 16
# Over a background, half of the true ones have such a step at both edges and are this alike.
SPLICE_STEP_DB, STEPPED_SPLICE_SHAPE_DB = 10, 3
# 85 in 100 true ones are this alike, and under 1 in 10 new sentences.
LIKELY_SPLICE_SHAPE_DB, LIKELY_SPLICE_LEVEL_DB = 4, 7
# A fainter edge may be the end of a word, or part of the background.
LOUD_UNDER_USUAL_DB = 8
# A voice does not drop this far in 10 ms and then swell again, as a new sentence does.
FRESH_DROP_DB, FRESH_RISE_DB = 10, 6
# Under 3 in 100 true splices differ this much in timbre.
FRESH_SHAPE_DB = 5.5
# Agents duck by 10 dB or more, and one voice varies by under 6 from second to second.
DUCKED_DB = 9

# Utterances

# Agents pause for up to about 950 ms inside one utterance.
SAME_UTTERANCE_MS = 1300
# Audio already on its way can still play after a clear.
IN_FLIGHT_MS = 300
# A shorter silence after an abrupt edge may be the agent's audio arriving late.
UNDERRUN_MS = 600
# Under the caller's voice less will do: late audio was not seen to take over 300 ms but under overload.
GAVE_WAY_MS = 400
# A break in mid-word that lasts this long is heard as a stall, and the longest that one is waited for.
STALL_MS, LONGEST_STALL_MS = 500, 5000
# No sentence is this short, so an answer that ends abruptly so soon has broken off.
FRAGMENT_MS = 800
# An agent may still be reacting to a line for this long after its end.
REACTION_MS = 1000
# An agent that begins sooner than this into a line may not have noticed the caller yet: the usual stop limit.
COLLISION_MS = 800
# Speech that begins sooner than this into a line was on its way before the line's first frames arrived.
UNDER_WAY_MS = 80
# An agent's answers to one question differ in length, but seldom by this share or this much.
FAR_SHORTER_SHARE, SHORTER_MS = 0.6, 1000
# A detector's delay varies by a few frames from one stop to the next.
SAME_DELAY_MS = 150

# Parts

# "One moment while I check that for you" takes under 3 s.
LONGEST_FILLER_MS = 3000
# No framework's idle timer is shorter by default, so speech that follows sooner belongs to what went before.
SOONEST_IDLE_MS = 3000
# An idle prompt that follows the agent's own words sooner than this left the caller no time.
EARLY_IDLE_MS = 2000
# "Sorry, I can't hear you. Could you say that again?" takes 3.2 s.
LONGEST_IDLE_MS = 5000
# A timer starts when the agent thinks that its audio has ended, and its prompt must then be synthesised.
SAME_TIMER_MS = 750
# Speech that comes later than this may be no reply, so its words are worth recognising.
LATE_SPEECH_MS = 4000
# Less of the same audio may be a word that is said twice.
SHORTEST_REPEAT_MS = 1500

# Real calls

# Agents pause for up to about 950 ms inside an utterance, and may start anew 1,200 ms after a stop.
STOPPED_MS = 1100
# At the end of a file, less silence than this may be a gap between two words.
LAST_QUIET_MS, LAST_QUIET_IF_CUT_MS = 200, 80
# Each of two edges may be out by a frame or two.
LEAST_OVERLAP_MS = 30
# An utterance that ends later than this after the caller spoke has ended for its own reasons.
LATEST_STOP_MS = 3000
# Less speech than this may be "mm-hm" or "okay, right", which an agent does well to talk through.
BACKCHANNEL_MS = 1000
