"""What one call's trace reports of the agent's settings, and what its behaviour shows."""

from collections.abc import Iterator, Sequence
from statistics import median
from typing import TypeVar

from scenarios.language.words import holds
from scenarios.record.trace import Config, Signal, State
from scenarios.timeline.model import Timeline
from scenarios.timeline.overlaps import Interruption, Overlap, OverlapResult
from scenarios.verdict import Configuration

# A recogniser may match a phrase while its last syllable is still sounding.
LAST_SYLLABLE_MS = 300
# A reported threshold beyond this is not one, and would not fit its column.
LONGEST_ENDPOINTING_MS = 3_600_000

T = TypeVar("T")


def configuration_of(timeline: Timeline) -> Configuration:
    trace = timeline.trace
    configs = [event for event in trace if isinstance(event, Config)]
    endpointing_ms = _last([config.endpointing_ms for config in configs])
    if endpointing_ms is not None and not 0 <= endpointing_ms <= LONGEST_ENDPOINTING_MS:
        endpointing_ms = None
    supported = _last([config.supported_bargeintypes for config in configs])
    waits_ms = list(_waits_ms(timeline))
    return Configuration(
        applied_bargeintype=_last([config.bargeintype for config in configs]),
        applied_endpointing_ms=None if endpointing_ms is None else round(endpointing_ms),
        supported_bargeintypes=None if supported is None else ",".join(supported),
        prompt_bargein=_prompt_bargein(timeline.overlaps[0]) if timeline.overlaps else None,
        measured_bargeintype=_measured_bargeintype(timeline),
        measured_endpointing_ms=median(waits_ms) if waits_ms else None,
    )


def _last(values: Sequence[T | None]) -> T | None:
    return next((value for value in reversed(values) if value is not None), None)


def _prompt_bargein(overlap: Interruption) -> bool | None:
    return overlap.prompt.bargein if overlap.prompt else None


def _measured_bargeintype(timeline: Timeline) -> str | None:
    """The one mode that explains what became of every spoken cut-in."""
    if not timeline.route.scripted:
        return None  # Any line may have held a hotword.
    if any(overlap.result is OverlapResult.CUT_UNHEARD for overlap in timeline.overlaps):
        return None  # Something other than the caller stops this agent.
    possible = {"speech", "hotword", "off"}
    for overlap in timeline.overlaps:
        if not overlap.step.say or overlap.step.backchannel or overlap.step.protected:
            continue
        if not (timeline.rules.bargein and _prompt_bargein(overlap) is False):
            possible &= _modes_explaining(overlap, timeline)
    return possible.pop() if len(possible) == 1 else None


def _modes_explaining(overlap: Overlap, timeline: Timeline) -> set[str]:
    line, hotwords = overlap.line, timeline.script.hotwords
    has_hotword = any(holds(line.text, hotword) for hotword in hotwords)
    played_through = overlap.end_ms > line.end_ms + timeline.rules.limits.stop_ms
    if overlap.result is OverlapResult.TALKED_ON and played_through and timeline.rules.kill_on_barge_in:
        return {"off"} if has_hotword else {"hotword", "off"}
    if overlap.result is OverlapResult.CUT and not played_through:
        only_hotword = has_hotword and all(holds(h, line.text) for h in hotwords if holds(line.text, h))
        before_match = only_hotword and overlap.end_ms < line.end_ms - LAST_SYLLABLE_MS
        return {"speech"} if before_match or (hotwords and not has_hotword) else {"speech", "hotword"}
    return {"speech", "hotword", "off"}


def _waits_ms(timeline: Timeline) -> Iterator[float]:
    """From each turn's last speech sample, as it reached the agent, to the agent's end of that turn."""
    hearing, trace = timeline.hearing, timeline.trace
    # Some agents send speech_ended when the sound stops, so the change of state is the surer sign.
    ends_ms = [e.time_ms for e in trace if isinstance(e, State) and e.state == "thinking"] or [
        e.time_ms for e in trace if isinstance(e, Signal) and e.type == "speech_ended"
    ]
    for line, following in zip(hearing.lines, [*hearing.lines[1:], None], strict=False):
        spoken = line.intent in ("ask", "turn", "resume", "cut-in") and line.ends_turn
        # A lone word may be ended by a recogniser's timeout or by a hotword's match.
        if not spoken or len(line.text.split()) < 2 or hearing.audible_between(line.end_ms, line.end_ms):
            continue
        if line.intent == "cut-in" and (
            timeline.rules.bargeintype == "hotword" or not timeline.rules.bargein
        ):
            continue
        arrived_ms = line.end_ms + line.delay_ms
        until_ms = following.start_ms + following.delay_ms if following else hearing.end_ms
        reply = timeline.replies[line]
        until_ms = min(
            [until_ms, *(each.start_ms for each in reply.utterances if each.start_ms >= line.end_ms)]
        )
        if found := [at_ms for at_ms in ends_ms if arrived_ms <= at_ms <= until_ms]:
            yield found[0] - arrived_ms
