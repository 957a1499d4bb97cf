"""Do the states that the agent reports match what was heard?"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from scenarios.checks.registry import check
from scenarios.checks.remedies import send
from scenarios.checks.traced.reading import callers_own, events
from scenarios.record.trace import State
from scenarios.timeline.hearing import Hearing
from scenarios.timeline.model import Timeline
from scenarios.timeline.sounds import Span
from scenarios.timeline.tolerances import NOTICE_MS, SAME_UTTERANCE_MS, STATE_MARGIN_MS
from scenarios.verdict import FailureKind, Outcome, Verdict


@check(
    "state",
    "The states that the agent reports match its audio.",
    (FailureKind.STATE_WRONG,),
    unit="How long a state was wrong, in ms",
    needs="trace",
)
def check_state(timeline: Timeline) -> Iterator[Verdict]:
    if not timeline.script.asks_for("state"):
        return
    hearing, states = timeline.hearing, events(timeline, State)
    # Events after the last that arrived may have been lost as the call ended.
    end_ms = min(hearing.end_ms, timeline.trace[-1].time_ms) if states else 0
    # One state alone is a partial trace, such as `thinking` sent only to time the endpoint.
    if len({each.state for each in states}) < 2 or not hearing.audible_between(states[0].time_ms, end_ms):
        fix = send(timeline, "state events, one at each change,")
        reason = f"nothing shows which state the agent was in as it spoke. {fix}"
        yield Verdict("state", Outcome.INCONCLUSIVE, reason, 0, hearing.end_ms)
    elif wrong := min(_mismatches(hearing, states, end_ms), key=lambda each: each.start_ms, default=None):
        yield wrong
    elif any(line.start_ms > end_ms for line in callers_own(hearing)):
        reason = f"the trace ends before the caller's last line. {send(timeline, 'each event as it happens')}"
        yield Verdict("state", Outcome.INCONCLUSIVE, reason, end_ms, hearing.end_ms)
    else:
        reason = f"all {len(states)} reported states match the audio"
        yield Verdict("state", Outcome.PASS, reason, states[0].time_ms, end_ms)


def _mismatches(hearing: Hearing, states: Sequence[State], end_ms: float) -> Iterator[Verdict]:
    edges = [Span(-SAME_UTTERANCE_MS, -SAME_UTTERANCE_MS), *hearing.sounds, Span(float("inf"), float("inf"))]
    gaps = (Span(before.end_ms, after.start_ms) for before, after in pairwise(edges))
    silences = [gap for gap in gaps if gap.end_ms - gap.start_ms >= SAME_UTTERANCE_MS]
    speech = [Span(before.end_ms, after.start_ms) for before, after in pairwise(silences)]
    lines = [Span(line.start_ms + line.delay_ms, line.end_ms) for line in callers_own(hearing)]
    changes = [states[0], *(after for before, after in pairwise(states) if after.state != before.state)]
    for state, until_ms in zip(changes, [*(each.time_ms for each in changes[1:]), end_ms], strict=True):
        held = Span(state.time_ms, min(until_ms, end_ms))
        if state.state == "speaking":
            # Until a pause has outlasted any inside a prompt, the agent may still be speaking.
            yield from _overlaps(state, held, silences, SAME_UTTERANCE_MS, "it was silent")
        else:
            heard = [_from_first_sound(hearing, held, span) for span in speech]
            yield from _overlaps(state, held, heard, STATE_MARGIN_MS, "it was heard speaking")
        if state.state == "thinking":
            yield from _overlaps(state, held, lines, NOTICE_MS, "the caller was speaking")


def _from_first_sound(hearing: Hearing, held: Span, speech: Span) -> Span:
    """The speech during a state, without the pauses at its edges, in which the agent may think or listen."""
    start_ms, end_ms = max(held.start_ms, speech.start_ms), min(held.end_ms, speech.end_ms)
    sounds = hearing.sounds_in(start_ms, end_ms)
    start_ms = sounds[0].start_ms if sounds else start_ms
    return Span(start_ms, start_ms + hearing.audible_ms(start_ms, end_ms))


def _overlaps(
    state: State, held: Span, spans: Sequence[Span], margin_ms: float, truth: str
) -> Iterator[Verdict]:
    for span in spans:
        start_ms, end_ms = max(held.start_ms, span.start_ms), min(held.end_ms, span.end_ms)
        if (wrong_ms := end_ms - start_ms) > margin_ms:
            reason = f"the agent reported {state.state} for {wrong_ms:.0f} ms while {truth}"
            yield Verdict("state", Outcome.FAIL, reason, start_ms, end_ms, wrong_ms, FailureKind.STATE_WRONG)
