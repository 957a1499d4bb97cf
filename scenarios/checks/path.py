"""The audio's path: whether a known prompt arrives as it should sound, and the echo in a real call."""

from collections.abc import Iterator

import soxr

from scenarios.checks.registry import check
from scenarios.checks.remedies import misheard, more_time, send, set_lines
from scenarios.checks.traced.reading import FOREVER, Input, inputs, replying_prompts, span_of
from scenarios.language.matching import letters, match, spoken
from scenarios.language.words import RecognitionError, quoted
from scenarios.record.recording import Samples
from scenarios.script.model import TOOL_PAUSE_MS
from scenarios.script.steps import TakeTurn
from scenarios.timeline.audio_format import damage, judge_ulaw_8k, pitch_hz
from scenarios.timeline.model import Timeline
from scenarios.timeline.sounds import Span
from scenarios.timeline.stored import Part, Utterance
from scenarios.timeline.tolerances import (
    FAST_PITCH_HZ,
    FASTEST_NATURAL_PACE,
    IN_FLIGHT_MS,
    LEAST_JUDGED_MS,
    LOWEST_PITCH_HZ,
    RECOGNISED_SHARE,
    SAME_UTTERANCE_MS,
    SLOWEST_NATURAL_PACE,
    WINDOW_MS,
)
from scenarios.verdict import FailureKind, Outcome, Verdict

_RATE_FIX = "Fix: check the sample rate and channel count of its audio"

_Finding = tuple[Outcome, str]


@check(
    "audio-path",
    "A known prompt reaches the caller undistorted.",
    (FailureKind.GARBLED_OUTPUT,),
    needs="words",
)
def check_audio_path(timeline: Timeline) -> Iterator[Verdict]:
    if not timeline.script.asks_for("audio-path"):
        return
    for given in inputs(timeline):
        if isinstance(given.step, TakeTurn) and given.step.expect.reply_has:
            yield _judge_unspoken(timeline, given) or _verdict(
                timeline, given, " ".join(given.step.expect.reply_has)
            )


def _garbled(timeline: Timeline, reason: str, end_ms: float, by_ms: float = FOREVER) -> Verdict:
    """Garbled audio upsets all that follows the agent's first sound, so it is reported first."""
    hearing = timeline.hearing
    start_ms = min(by_ms, *(sound.start_ms for sound in (*hearing.sounds, *hearing.other)))
    return Verdict("audio-path", Outcome.FAIL, reason, start_ms, end_ms, None, FailureKind.GARBLED_OUTPUT)


def _judge_unspoken(timeline: Timeline, given: Input) -> Verdict | None:
    """Audio can be too garbled to pass for speech. Typing or music in place of a reply is not that."""
    hearing, from_ms, to_ms = timeline.hearing, given.end_ms, given.until_ms
    other = [sound for sound in hearing.other if from_ms <= sound.start_ms < to_ms]
    other_ms = sum(sound.end_ms - sound.start_ms for sound in other)
    speech_ms = sum(hearing.audible_ms(each.start_ms, each.end_ms) for each in given.reply.utterances)
    if other_ms < LEAST_JUDGED_MS or speech_ms >= LEAST_JUDGED_MS:
        return None
    span = Span(other[0].start_ms, other[-1].end_ms)
    prompts = replying_prompts(timeline, from_ms, span.end_ms)
    was_meant = any(
        not hearing.starting(p.time_ms - IN_FLIGHT_MS, p.time_ms + SAME_UTTERANCE_MS) for p in prompts
    )
    speaks_elsewhere = hearing.audible_ms(0, FOREVER) - speech_ms >= LEAST_JUDGED_MS
    if speaks_elsewhere and not was_meant:
        return None
    samples, narrow = _samples(timeline, span)
    format_ = judge_ulaw_8k(narrow)
    cause = format_.detail if format_.fits is False else damage(samples, narrow)
    if not cause and not was_meant:
        return None
    reason = (
        f"the agent's reply is too garbled to pass for speech{f': {cause}' if cause else f'. {_RATE_FIX}'}"
    )
    # It is why no speech or no reply was heard, and those are timed at the caller's line.
    return _garbled(timeline, reason, span.end_ms, hearing.lines[0].start_ms - WINDOW_MS)


def _verdict(timeline: Timeline, given: Input, known: str) -> Verdict:
    reply = _reply(given)
    if timeline.hearing.audible_ms(reply.start_ms, reply.end_ms) < LEAST_JUDGED_MS:
        reason = f"too little of a reply to {quoted(given.text)} was heard to judge its sound"
        return Verdict("audio-path", Outcome.INCONCLUSIVE, reason, reply.start_ms, reply.end_ms)
    try:
        outcome, reason = _judge(timeline, given, reply, known)
    except RecognitionError as error:
        outcome, reason = Outcome.INCONCLUSIVE, str(error)
    if outcome is Outcome.FAIL:
        return _garbled(timeline, reason, reply.end_ms)
    # Another prompt that sounds right does not show that this one did.
    doubtful = outcome is Outcome.INCONCLUSIVE and timeline.script.check == "audio-path"
    return Verdict("audio-path", outcome, reason, reply.start_ms, reply.end_ms, doubtful=doubtful)


def _reply(given: Input) -> Span:
    """Up to a silence too long to be a pause for a tool, unless only a filler came before it."""
    kept: list[Utterance] = []
    for each in given.reply.utterances:
        if kept and each.start_ms - kept[-1].end_ms > TOOL_PAUSE_MS:
            if kept[-1].part is not Part.FILLER:
                break
            kept.clear()
        kept.append(each)
    is_answered = any(each.part is not Part.FILLER for each in kept)
    return span_of(*kept) if is_answered else Span(given.end_ms, given.end_ms)


def _samples(timeline: Timeline, span: Span) -> tuple[Samples, Samples]:
    """As they were played, and at 8 kHz."""
    hearing = timeline.hearing
    samples = hearing.samples(span.start_ms, span.end_ms)
    return samples, soxr.resample(
        samples, hearing.recording.rate_hz, 8000
    ) if hearing.per_ms != 8 else samples


def _judge(timeline: Timeline, given: Input, reply: Span, known: str) -> _Finding:
    sound_s = timeline.hearing.audible_ms(reply.start_ms, reply.end_ms) / 1000
    samples, narrow = _samples(timeline, reply)
    if spoilt := damage(samples, narrow):
        return Outcome.FAIL, spoilt
    text = timeline.words.recognised(reply)
    pace = letters(spoken(text, timeline.language)) / sound_s
    if match(known, text, timeline.language).found >= RECOGNISED_SHARE:
        return _judge_voice(pace, pitch_hz(narrow))
    fluent = SLOWEST_NATURAL_PACE <= pace <= FASTEST_NATURAL_PACE
    if not fluent and (finding := judge_ulaw_8k(narrow)).fits is False:
        return Outcome.FAIL, f"the agent's reply is garbled: {finding.detail}"
    heard = f"the reply was heard as {quoted(text)}, not as {quoted(known)}"
    meant = " ".join(each.text or "" for each in replying_prompts(timeline, given.end_ms, reply.end_ms))
    opens_known = (
        timeline.words.is_partial(reply) and match(meant, known, timeline.language).found >= RECOGNISED_SHARE
    )
    if meant.strip() and match(known, meant, timeline.language).found < RECOGNISED_SHARE and not opens_known:
        voice = _judge_voice(pace, pitch_hz(narrow))
        if voice[0] is Outcome.FAIL and match(meant, text, timeline.language).found >= RECOGNISED_SHARE:
            return voice
        if cause := misheard(timeline, given.lines):
            return Outcome.INCONCLUSIVE, f"{cause}, and replied {quoted(meant)}. Fix: add repeats"
        fix = "Fix: use a question that always draws the known prompt"
        if timeline.script.unconfirmed:
            fix = set_lines(timeline, f"it always answers to {quoted(given.text)}")
        return Outcome.INCONCLUSIVE, f"the agent chose another reply, {quoted(meant)}. {fix}"
    if not meant.strip() and timeline.script.unconfirmed:
        return Outcome.INCONCLUSIVE, f"{heard}. {set_lines(timeline)}"
    if not meant.strip() and fluent and judge_ulaw_8k(narrow).fits:
        return (
            Outcome.INCONCLUSIVE,
            f"{heard}: it may have chosen other words. {send(timeline, 'prompt_started events with text')}",
        )
    if given.until_ms - reply.end_ms < SAME_UTTERANCE_MS / 2 and match(known, text, timeline.language).alike:
        return Outcome.INCONCLUSIVE, f"the reply was not heard to its end. {more_time(timeline)}"
    return Outcome.FAIL, f"{heard}. {_RATE_FIX}"


def _judge_voice(pace: float, median_hz: float) -> _Finding:
    voice = f"{pace:.0f} letters a second and a pitch of {median_hz:.0f} Hz"
    if (
        not SLOWEST_NATURAL_PACE <= pace <= FASTEST_NATURAL_PACE
        or 0 < median_hz < LOWEST_PITCH_HZ
        or median_hz > FAST_PITCH_HZ
    ):
        return Outcome.FAIL, f"the reply came at {voice}, which is no natural voice. {_RATE_FIX}"
    return Outcome.PASS, f"the known prompt was recognised, undistorted, at {voice}"


@check(
    "echo",
    "Reports the agent's echo in a recording of a real call, and never decides it.",
    unit="The echo's loss, in dB",
    real_calls=True,
)
def check_echo(timeline: Timeline) -> Iterator[Verdict]:
    """Echo comes from the path, so by itself it fails no agent."""
    loss_db, delay_ms = timeline.hearing.recording.residual_echo_loss_db, timeline.route.echo_delay_ms
    if loss_db is not None and delay_ms is not None:
        reason = f"the agent is on the caller's channel, {loss_db:g} dB down and {delay_ms:g} ms later"
        yield Verdict("echo", Outcome.INCONCLUSIVE, reason, 0, timeline.hearing.end_ms, loss_db)
