"""Where the wait for each reply went. These are measures: the gate holds their limits."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from scenarios.trace import TraceEvent
from scenarios.verdict import Outcome, Verdict

if TYPE_CHECKING:  # Planning reads the names below, and must not wait for numpy.
    from scenarios.timeline.hearing import Hearing

ReplyMeasure = Literal["endpoint_to_token_ms", "token_to_audio_ms", "total_silence_ms"]
CHECK_OF: dict[ReplyMeasure, str] = {
    "endpoint_to_token_ms": "endpoint-to-token",
    "token_to_audio_ms": "token-to-audio",
    "total_silence_ms": "total-silence",
}
# How far the agent's clock, as it was placed, may be from ours.
_CLOCK_MS = 150


def time_replies(hearing: "Hearing") -> Iterator[Verdict]:
    """The parts are differences on the agent's own clock. The whole is from the audio."""
    trace = hearing.recording.trace
    lines = [line for line in hearing.lines if line.intent not in ("sound", "bystander")]
    for line, following in zip(lines, [*lines[1:], None], strict=False):
        reply = hearing.starting(line.end_ms, following.start_ms if following else hearing.end_ms)
        if not reply or hearing.audible_between(line.end_ms, line.end_ms):
            continue
        to_ms = reply.start_ms + _CLOCK_MS
        if not (endpoints := _times(trace, "endpoint", line.end_ms - _CLOCK_MS, to_ms)):
            continue
        yield _measure(
            "total_silence_ms", "the caller's last sound to the reply", line.end_ms, reply.start_ms
        )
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
