"""Where the time went, in a stop and in a reply. These are measures: the audio checks hold the limits."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from scenarios.checks.registry import check
from scenarios.checks.traced.reading import events, signals
from scenarios.record.recording import Said
from scenarios.record.trace import PromptStarted, State, TraceEvent
from scenarios.timeline.model import Timeline
from scenarios.timeline.overlaps import Overlap, OverlapResult
from scenarios.timeline.tolerances import CLOCK_MS, SPAN_CLOCK_MS
from scenarios.verdict import CHECK_OF, Outcome, ReplyMeasure, Verdict


@dataclass(frozen=True)
class StopParts:
    """They add up to the stop, from where its limit runs to the last sound."""

    detection_ms: float
    """Until the agent noticed the caller."""
    signalling_ms: float
    """From then until it told playback to stop."""
    flush_ms: float
    """From then until silence."""

    @property
    def named(self) -> dict[str, float]:
        return {"detection": self.detection_ms, "signalling": self.signalling_ms, "flush": self.flush_ms}

    def __str__(self) -> str:
        parts = self.named
        listed = ", ".join(f"{name} {took_ms:.0f} ms" for name, took_ms in parts.items())
        return f"most of it was {max(parts, key=parts.__getitem__)} ({listed})"


def stop_parts(timeline: Timeline, overlap: Overlap) -> StopParts | None:
    """None unless the trace shows that the agent noticed the caller before it fell silent."""
    from_ms, start_ms, end_ms = overlap.line.start_ms - CLOCK_MS, overlap.anchor_ms, overlap.end_ms
    to_ms = max(end_ms + CLOCK_MS, start_ms + timeline.rules.limits.stop_ms)
    decided = [signal.time_ms for signal in signals(timeline, "barge_in", from_ms, to_ms)]
    # A hotword is detected when it matches, not when speech starts.
    onsets = [signal.time_ms for signal in signals(timeline, "speech_started", from_ms, to_ms)]
    noticed = decided if timeline.rules.bargeintype == "hotword" else sorted(onsets + decided)
    if not noticed or end_ms < start_ms:
        return None
    clears = [clear.at_ms for clear in timeline.hearing.clears if from_ms <= clear.at_ms <= to_ms]
    noticed_ms = min(max(noticed[0], start_ms), end_ms)
    told_ms = min(max((clears or decided or [end_ms])[0], noticed_ms), end_ms)
    return StopParts(noticed_ms - start_ms, told_ms - noticed_ms, end_ms - told_ms)


@check(
    "stop-detection",
    "From the caller's onset until the agent noticed it.",
    unit="That time, in ms",
    needs="trace",
)
@check("stop-signalling", "From then until it told playback to stop.", unit="That time, in ms", needs="trace")
@check("stop-flush", "From then until silence.", unit="That time, in ms", needs="trace")
def measure_stop_parts(timeline: Timeline) -> Iterator[Verdict]:
    for overlap in timeline.overlaps:
        if (
            overlap.result is OverlapResult.CUT
            and overlap.expected.taken
            and (parts := stop_parts(timeline, overlap))
        ):
            at_ms = overlap.anchor_ms
            for name, took_ms in parts.named.items():
                reason = f"{name} took {took_ms:.0f} ms of the stop"
                yield Verdict(f"stop-{name}", Outcome.PASS, reason, at_ms, at_ms + took_ms, took_ms)
                at_ms += took_ms


@check(
    "reply-endpoint",
    "From the caller's last sound until the agent ended the turn.",
    unit="That time, in ms",
    needs="trace",
)
@check("reply-thinking", "From then until the reply's text.", unit="That time, in ms", needs="trace")
@check("reply-audio", "From then until its first sound.", unit="That time, in ms", needs="trace")
def measure_reply_parts(timeline: Timeline) -> Iterator[Verdict]:
    """From the line's end to the agent's endpoint, to the reply's text, and to its first sound."""
    for line, start_ms in _timed_replies(timeline):
        window = line.end_ms, start_ms + CLOCK_MS
        ends = [each for each in events(timeline, State, *window) if each.state == "thinking"]
        endpoints = ends or signals(timeline, "speech_ended", *window)
        if endpoints and (prompts := events(timeline, PromptStarted, endpoints[0].time_ms, window[1])):
            inner_ms = (min(each[0].time_ms, start_ms) for each in (endpoints, prompts))
            edges_ms = pairwise([line.end_ms, *inner_ms, start_ms])
            for name, (from_ms, to_ms) in zip(("endpoint", "thinking", "audio"), edges_ms, strict=True):
                reason = f"{name} took {to_ms - from_ms:.0f} ms of the wait for a reply"
                yield Verdict(f"reply-{name}", Outcome.PASS, reason, from_ms, to_ms, to_ms - from_ms)


@check("total-silence", "From the caller's last sound to the reply.", unit="That time, in ms", needs="trace")
@check(
    "endpoint-to-token",
    "From the agent's endpoint to its first token.",
    unit="That time, in ms",
    needs="trace",
)
@check("token-to-audio", "From its first token to its first audio.", unit="That time, in ms", needs="trace")
def time_replies(timeline: Timeline) -> Iterator[Verdict]:
    """The parts are differences on the agent's own clock. The whole is from the audio."""
    trace = timeline.trace
    for line, start_ms in _timed_replies(timeline):
        to_ms = start_ms + SPAN_CLOCK_MS
        if not (endpoints := _times(trace, "endpoint", line.end_ms - SPAN_CLOCK_MS, to_ms)):
            continue
        yield _measure("total_silence_ms", "the caller's last sound to the reply", line.end_ms, start_ms)
        audios = _times(trace, "first_audio", endpoints[0], to_ms)
        # Sound that comes before any token, such as a stock filler, is not made from one.
        tokens = _times(trace, "first_token", line.start_ms, audios[0] if audios else to_ms)
        if tokens:
            # An agent that generates ahead has its token by the endpoint.
            token_ms = next((each for each in tokens if each >= endpoints[0]), endpoints[0])
            yield _measure("endpoint_to_token_ms", "the endpoint to the first token", endpoints[0], token_ms)
            if audios:
                yield _measure("token_to_audio_ms", "the first token to the first audio", token_ms, audios[0])


def _times(trace: tuple[TraceEvent, ...], kind: str, from_ms: float, to_ms: float) -> list[float]:
    return [event.time_ms for event in trace if event.type == kind and from_ms <= event.time_ms <= to_ms]


def _measure(name: ReplyMeasure, what: str, from_ms: float, to_ms: float) -> Verdict:
    took_ms = to_ms - from_ms
    return Verdict(CHECK_OF[name], Outcome.PASS, f"{took_ms:.0f} ms from {what}", from_ms, to_ms, took_ms)


def _timed_replies(timeline: Timeline) -> Iterator[tuple[Said, float]]:
    """Each of the caller's own lines that was answered after its end, and when."""
    for line, reply in timeline.replies.items():
        if line.intent not in ("sound", "bystander") and reply.took_ms is not None and reply.took_ms >= 0:
            yield line, line.end_ms + reply.took_ms
