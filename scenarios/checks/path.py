"""Does a known prompt reach the caller as it should sound? The way in is judged by the `heard` check."""

from collections.abc import Iterator

import soxr

from scenarios.audio_format import FAST_PITCH_HZ, damage, judge_ulaw_8k, pitch_hz
from scenarios.checks.remedies import more_time, send, vouch
from scenarios.checks.traced.reading import Input, audible_ms, events, inputs, recognised
from scenarios.matching import letters, match, spoken
from scenarios.model import TOOL_PAUSE_MS
from scenarios.steps import TakeTurn
from scenarios.timeline.model import Timeline
from scenarios.timeline.sounds import Span
from scenarios.timeline.tolerances import SAME_UTTERANCE_MS
from scenarios.trace import PromptStarted
from scenarios.verdict import FailureKind, Outcome, Verdict
from scenarios.words import RecognitionError, quoted

# Letters and spaces a second of sound. Our own voices run at 16 to 21, and people often more slowly.
SLOWEST, FASTEST = 10, 26
LOWEST_PITCH_HZ = 60
_RECOGNISED = 0.7
_SHORTEST_MS = 1000
_RATE_FIX = "Fix: check the sample rate and channel count of its audio"

_Finding = tuple[Outcome, str]


def check_audio_path(timeline: Timeline) -> Iterator[Verdict]:
    if not timeline.script.asks_for("audio-path"):
        return
    for given in inputs(timeline):
        if isinstance(given.step, TakeTurn) and given.step.expect.reply_has:
            reply = _reply(timeline, given)
            try:
                outcome, reason = _judge(timeline, given, reply, " ".join(given.step.expect.reply_has))
            except RecognitionError as error:
                outcome, reason = Outcome.INCONCLUSIVE, str(error)
            if outcome is Outcome.FAIL:
                # Garbled audio upsets all that follows the agent's first sound, so it names the call.
                start_ms, kind = timeline.hearing.sounds[0].start_ms, FailureKind.GARBLED_OUTPUT
                yield Verdict("audio-path", outcome, reason, start_ms, reply.end_ms, None, kind)
            else:
                yield Verdict("audio-path", outcome, reason, reply.start_ms, reply.end_ms)


def _reply(timeline: Timeline, given: Input) -> Span:
    """Up to a silence too long to be a pause for a tool."""
    start_ms = end_ms = given.end_ms
    for sound in timeline.hearing.sounds:
        if given.end_ms <= sound.start_ms < given.until_ms:
            if end_ms == given.end_ms:
                start_ms = sound.start_ms
            elif sound.start_ms - end_ms > TOOL_PAUSE_MS:
                break
            end_ms = sound.end_ms
    return Span(start_ms, end_ms)


def _judge(timeline: Timeline, given: Input, reply: Span, known: str) -> _Finding:
    hearing = timeline.hearing
    sound_s = audible_ms(hearing, reply.start_ms, reply.end_ms) / 1000
    if sound_s * 1000 < _SHORTEST_MS:
        return (
            Outcome.INCONCLUSIVE,
            f"too little of a reply to {quoted(given.text)} was heard to judge its sound",
        )
    samples = hearing.samples(reply.start_ms, reply.end_ms)
    narrow = soxr.resample(samples, hearing.recording.rate_hz, 8000) if hearing.per_ms != 8 else samples
    if spoilt := damage(samples, narrow):
        return Outcome.FAIL, spoilt
    text = recognised(timeline, reply.start_ms, reply.end_ms)
    pace = letters(spoken(text)) / sound_s
    if match(known, text).found >= _RECOGNISED:
        return _judge_voice(pace, pitch_hz(narrow))
    fluent = SLOWEST <= pace <= FASTEST
    if not fluent and (finding := judge_ulaw_8k(narrow)).fits is False:
        return Outcome.FAIL, f"the agent's reply is garbled: {finding.detail}"
    heard = f"the reply was heard as {quoted(text)}, not as {quoted(known)}"
    meant = " ".join(each.text or "" for each in events(timeline, PromptStarted, given.end_ms, reply.end_ms))
    if meant.strip() and match(known, meant).found < _RECOGNISED:
        voice = _judge_voice(pace, pitch_hz(narrow))
        if voice[0] is Outcome.FAIL and match(meant, text).found >= _RECOGNISED:
            return voice
        fix = "Fix: set the scenario's question and known prompt in agent.dialogue.lines"
        return Outcome.INCONCLUSIVE, f"the agent chose another reply, {quoted(meant)}. {fix}"
    if not meant.strip() and timeline.script.unconfirmed:
        return Outcome.INCONCLUSIVE, f"{heard}. {vouch(timeline)}"
    if not meant.strip() and fluent and judge_ulaw_8k(narrow).fits:
        return (
            Outcome.INCONCLUSIVE,
            f"{heard}: it may have chosen other words. {send(timeline, 'prompt_started events with text')}",
        )
    if given.until_ms - reply.end_ms < SAME_UTTERANCE_MS / 2 and match(known, text).alike:
        return Outcome.INCONCLUSIVE, f"the reply was not heard to its end. {more_time(timeline)}"
    return Outcome.FAIL, f"{heard}. {_RATE_FIX}"


def _judge_voice(pace: float, median_hz: float) -> _Finding:
    voice = f"{pace:.0f} letters a second and a pitch of {median_hz:.0f} Hz"
    if not SLOWEST <= pace <= FASTEST or 0 < median_hz < LOWEST_PITCH_HZ or median_hz > FAST_PITCH_HZ:
        return Outcome.FAIL, f"the reply came at {voice}, which is no natural voice. {_RATE_FIX}"
    return Outcome.PASS, f"the known prompt was recognised, undistorted, at {voice}"
