"""Did the agent credit the caller with its own echo, a noise or somebody else's words?"""

from collections.abc import Iterator, Sequence

from scenarios.checks.registry import check
from scenarios.checks.remedies import send
from scenarios.checks.traced.reading import (
    callers_own,
    events,
    is_agents,
    is_callers,
    sends,
    signals,
    span_of,
    why_cut_short,
)
from scenarios.language.matching import match
from scenarios.language.words import quoted
from scenarios.record.recording import Said
from scenarios.record.trace import History, PromptStarted, Transcript
from scenarios.timeline.model import Timeline
from scenarios.timeline.tolerances import ABOUT_LINE_MS, CLOCK_MS
from scenarios.verdict import FailureKind, Outcome, Verdict

_CHECK = "no-phantom-turn"

Phantom = tuple[float, str]


@check(
    "no-phantom-turn",
    "The agent credits the caller with no echo, noise or bystander's words.",
    (FailureKind.PHANTOM_TURN,),
    needs="trace",
    reads_words=True,
)
def check_no_phantom_turn(timeline: Timeline) -> Iterator[Verdict]:
    if not timeline.script.asks_for("no-phantom-turn"):
        return
    end_ms = timeline.hearing.end_ms
    stray = [each for each in events(timeline, Transcript) if each.final and _is_stray(timeline, each)]
    phantoms = [*_own_words(timeline, stray), *_turns(timeline, stray), *_barge_ins(timeline)]
    if phantoms:
        at_ms, reason = min(phantoms)
        yield Verdict(_CHECK, Outcome.FAIL, reason, at_ms, at_ms, None, FailureKind.PHANTOM_TURN)
    elif not (sends(timeline, Transcript) or sends(timeline, History)):
        reason = (
            f"nothing shows whom the agent heard. {send(timeline, 'transcript, history and barge_in events')}"
        )
        yield Verdict(_CHECK, Outcome.INCONCLUSIVE, reason, 0, end_ms)
    elif stray and not events(timeline, History, stray[-1].time_ms):
        fix = send(timeline, "a history event after each turn")
        reason = f"the agent transcribed {quoted(stray[-1].text)}, perhaps as a turn. {fix}"
        yield Verdict(_CHECK, Outcome.INCONCLUSIVE, reason, stray[-1].time_ms, end_ms)
    elif why := why_cut_short(timeline):
        yield Verdict(_CHECK, Outcome.INCONCLUSIVE, why, timeline.trace[-1].time_ms, end_ms)
    else:
        yield Verdict(_CHECK, Outcome.PASS, "the agent credited the caller with nothing unsaid", 0, end_ms)


def _follows(lines: Sequence[Said], at_ms: float) -> bool:
    return any(
        line.start_ms - CLOCK_MS <= at_ms <= line.end_ms + line.delay_ms + ABOUT_LINE_MS for line in lines
    )


def _is_stray(timeline: Timeline, transcript: Transcript) -> bool:
    own = [line for line in callers_own(timeline.hearing) if line.start_ms <= transcript.time_ms + CLOCK_MS]
    if not transcript.text.strip() or any(
        match(line.text, transcript.text, timeline.language).alike for line in own
    ):
        return False
    return not _follows(own, transcript.time_ms)


def _agents_words(timeline: Timeline, to_ms: float) -> list[str]:
    told = [prompt.text for prompt in events(timeline, PromptStarted, to_ms=to_ms) if prompt.text]
    spans = (span_of(each) for each in timeline.utterances if each.start_ms < to_ms)
    return told + [timeline.words.of(span) for span in spans if told and timeline.words.is_partial(span)]


def _own_words(timeline: Timeline, stray: Sequence[Transcript]) -> Iterator[Phantom]:
    for each in stray:
        echoes = (match(each.text, text, timeline.language) for text in _agents_words(timeline, each.time_ms))
        # One word in common is chance.
        if any(echo.alike and len(echo.pairs) > 1 for echo in echoes):
            yield each.time_ms, f"the agent transcribed its own words as the caller's: {quoted(each.text)}"


def _turns(timeline: Timeline, stray: Sequence[Transcript]) -> Iterator[Phantom]:
    """Agents also put instructions to themselves in the caller's role, so a turn must have a source."""
    hearing = timeline.hearing
    sources = [each.text for each in stray] + [
        line.text for line in hearing.lines if line.intent == "bystander"
    ]
    for history in events(timeline, History):
        said = [line.text for line in callers_own(hearing) if line.start_ms <= history.time_ms + CLOCK_MS]
        opening = next((n for n, each in enumerate(history.messages) if is_agents(each)), 0)
        turns = [each.text for each in history.messages[opening:] if is_callers(each)]
        unsaid = [
            turn for turn in turns if not any(match(text, turn, timeline.language).alike for text in said)
        ]
        # A line that is in no turn may have been misheard as one of these.
        misheard = sum(not any(match(text, turn, timeline.language).alike for turn in turns) for text in said)
        for turn in unsaid[misheard:]:
            heard_around = [*sources, *_agents_words(timeline, history.time_ms)]
            if not turn.strip() or any(match(turn, text, timeline.language).alike for text in heard_around):
                yield (
                    history.time_ms,
                    f"the agent's history has a turn that the caller never took: {quoted(turn)}",
                )


def _barge_ins(timeline: Timeline) -> Iterator[Phantom]:
    for signal in signals(timeline, "barge_in"):
        if not _follows(timeline.hearing.lines, signal.time_ms):
            # Timed just after the stop that it may have caused, so that the stop is reported first.
            yield signal.time_ms + CLOCK_MS, "the agent logged a barge-in while the caller was silent"
