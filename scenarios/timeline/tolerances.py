"""The tolerances by which a call is heard and judged, each with its reason."""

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
# The level under a line is compared with that of this much speech before it, once the agent can have reacted.
BEFORE_DUCK_MS, INTO_DUCK_MS, LEAST_DUCK_MS = 2000, 600, 600
# Some voices open a sentence with a syllable far louder than the rest. It is loud for less time than this.
STRESS_MS = 150
# A sound's dying away is followed for this long, and its first moment is measured over this long.
LONGEST_TAIL_MS, ONSET_MS = 200, 5
# A step is measured over one pitch period each way, and sought this far from the edge that was found.
STEP_MS, STEP_REACH_MS = 12, 50
# The two sides of a splice are compared over this long.
SPLICE_MS = 16
# A cut that was loud this long before its end may have been faded out.
FADE_MS = 100
# How a voice ends its sentences is learnt from sentences this long, and its decay from at least this many.
SENTENCE_MS, LEAST_TAILS = 1000, 3

# Gaps in playback

# A shorter silence is no gap. The speech on each side of one is measured over the second.
SHORTEST_GAP_MS, GAP_EDGE_MS = 20, 5
# A sentence dies away further than this below the level of speech before a pause.
MID_WORD_GAP_DB = 20
# A background seldom peaks this far over its RMS, and few consonants close for this long.
LULL_DB, SHORTEST_LULL_MS = 9, 130

# The same audio again

# The same audio differs by about 0 dB a block, and other speech by about 6.
SAME_AUDIO_DB = 1.5
# A steady tone matches itself at any offset, so its match says nothing about the place.
DISTINCT_DB = 2.0
# Control calls agree on how much of an utterance is left if they differ by no more than this.
SAME_LENGTH_MS = 300
# With less than this left in the control calls, an utterance had finished.
NOTHING_LEFT_MS = 100
# Over a background, the onset of the same speech is found up to this far apart.
SLIP_MS = 250
# The most and the least of two utterances that is compared.
COMPARED_MS, LEAST_COMPARED_MS = 2000, 500
# Correlations of the same audio. A piece as short as a rewind must be more nearly the same than a long one.
SAME_WAVEFORM, SAME_SAMPLES, REWIND_MS = 0.6, 0.95, 200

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
# An agent that is never further ahead than this sends in real time.
PACED_MS = 500

# Overlaps and replies

# No agent answers a line sooner than this after its end, or after its own stop.
FASTEST_REPLY_MS = 200
# A cut further than this from the last sound fell in a pause.
IN_PAUSE_MS = 60
# If the agent sounded for less than this under a line before it paused, the line began in that pause.
MIN_OVERLAP_MS = 100
# An agent that clears a short buffer and streams on leaves a hiccup, not a stop.
HICCUP_MS = 500
# No detector tells a voice from its own echo sooner than this.
FASTEST_DETECTION_MS = 60
# An agent that was silent for this much of a line's end has had the chance to hear it.
HEARD_END_MS = 700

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
# A prompt of its own is parted from the one before by at least this, and "Are you there?" is this short.
SENTENCE_PAUSE_MS, IDLE_TAIL_MS = 350, 1600

# The agent's words. A pace is in letters and spaces a second of sound, and our own voices run at 16 to 21.

# The slowest voices, the pace that few are under, and the fastest.
SLOWEST_PACE, SLOW_PACE, FASTEST_PACE = 10, 13, 25
# One voice keeps over this share of its pace, give or take a word or two.
PACE_SHARE, SPARE_LETTERS = 0.8, 10
# A voice's pace is learnt from no less speech than this.
LEAST_SAMPLE_MS = 2000
# A cut prompt is taken to have played at most one word in each such time.
FAST_WORD_MS = 220
# Recognised words that are this alike, out of 100, are the opening that the trace already gave.
SAME_OPENING = 60

# Checks on audio

# `no-self-reply`: the agent may break a silence this much sooner than in the control calls.
QUIET_MARGIN_MS = 300
# `fresh-reply`: until this far into the caller's speech, the agent may not have known it for speech.
WELL_INTO_MS = 500
# `ignores`: after a longer silence, even "I didn't catch that" may be the agent's timeout for no input.
ANSWER_WITHIN_MS = 2500
# `starts-whole`: it takes this many other onsets to show that a voice does not always begin sharply.
LEAST_ONSETS = 5
# On MRCPv2, a result or a prompt's first audio may fairly take this long.
SIGNAL_DUE_MS = 2000

# `audio-path`

# Less of a reply is too little to judge.
LEAST_JUDGED_MS = 1000
# The known prompt is recognised if this share of it is found.
RECOGNISED_SHARE = 0.7
# A natural voice keeps within these paces and pitches.
SLOWEST_NATURAL_PACE, FASTEST_NATURAL_PACE = 10, 26
LOWEST_PITCH_HZ, FAST_PITCH_HZ = 60, 380
# Fewer loud spectra, taken 10 ms apart, do not show the sample rate.
LEAST_SPECTRA = 50
# Sound averages to zero, and 16-bit PCM that is played as mu-law to less than this.
PCM_MEAN = -4000
# Eight telephone voices, real and synthetic, centre at 820 to 1,270 Hz; at half speed, at 380 to 680 Hz.
SLOW_CENTROID_HZ = 740
# The share of loud samples that may lie flat at the peak, and that may repeat the one before.
MOST_CLIPPED, MOST_REPEATED = 0.02, 0.4
# Speech through a hard limiter comes to 0.15 at most near its peak; clipped and then resampled, to over 0.4.
MOST_CROWDED = 0.3
# Speech moves as much at odd samples as at even ones, to within 0.9. Doubled, it comes to 0.3 at most.
LEAST_EVENNESS = 0.5

# Checks on a trace

# An agent's clock is placed on ours only to within a frame or two, and less exactly from spans.
CLOCK_MS, SPAN_CLOCK_MS = 40, 150
# `heard`: a slow recogniser has written a line down by this long after its end.
TRANSCRIBED_MS = 1500
# Recognisers place a word's start this late at worst.
STAMP_MS = 200
# Part of a line is lost if its transcript is shorter by this many words, and by one word in every so many.
LOST_WORDS, LOST_ONE_IN = 3, 3
# A line is clean if it stands this far over its noise, and was heard right if this share of it is found.
CLEAN_DB, MOSTLY_RIGHT_SHARE = 20, 0.7
# Input that should be dropped: a line that ends this close to the prompt's end may be taken to follow it.
PROMPT_END_MS = 300
# What an agent does later than this after its prompt is its own idea, such as "are you still there?".
AFTER_PROMPT_MS = 3000
# A text holds the input if it has this share of it. In a reply, only digits and words this long count.
LEAKED_SHARE, TELLING_LETTERS = 0.7, 5
# `no-phantom-turn`: what an agent reports this soon after a line may be about that line.
ABOUT_LINE_MS = 3000
# `recovers`: this many words around an offer show whether it is being made or set aside.
NEAR_WORDS = 3
# A reply with this share of a prompt asks it again, and may do so if only part of the prompt is known.
ASKED_AGAIN_SHARE, MAYBE_AGAIN_SHARE = 0.95, 0.8
# `history`: a cut prompt may be out by this many words of this length, and one voice's pace by this share.
MARGIN_WORDS, WORD_LETTERS, PACE_SPREAD = 3, 5, 0.15
# A prompt is kept whole if this share of it is there: of its text in the trace, or of its recognised words.
WHOLE_TEXT_SHARE, WHOLE_RECOGNISED_SHARE = 0.9, 0.7
# `settles`: the endpointing that is assumed if none is given, then the wait for a final, then for a reply.
USUAL_ENDPOINTING_MS, FINAL_WAIT_MS, THINKING_MS = 1000, 1500, 1500
# Sooner than this after the caller's last sound, a partial cannot be known to have settled.
SETTLE_MS = 250
# `state` may lead or trail the audio by this much: synthesis, the network and playback lie between.
STATE_MARGIN_MS = 600
# An agent may take this long to notice that the caller is speaking.
NOTICE_MS = 1000
# `read-back`: a tool's argument with this many words is a note, and names no record.
PROSE_WORDS = 3
# `speakable`: a sentence of this many words is too long to listen to.
TOO_MANY_WORDS = 40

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
