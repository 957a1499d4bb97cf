"""What happened in a call, in order, and where to listen for each finding."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, assert_never

from scenarios.record import recording as logged
from scenarios.record import trace as traced
from scenarios.timeline.hearing import Hearing
from scenarios.timeline.sounds import Span
from scenarios.timeline.stored import Account, Ended, Part, Utterance
from scenarios.timeline.tolerances import AUDIBLE_DBFS, SAME_UTTERANCE_MS
from scenarios.verdict import FailureKind, Outcome

Check = Mapping[str, Any]
Who = Literal["caller", "agent", "trace", "line"]
Mark = Literal["onset", "stop", "clear", "trace"]

_CONTEXT_MS = 1500
_LONGEST_MOMENT_MS = 12_000
# Less than a frame is common on a busy machine, and would bury what the agent did.
_NOTABLE_LATENESS_MS = 20
_MAX_ENTRIES, _MAX_CHARS = 300, 600
_DOINGS = {"cut-in": "Cuts in", "key": "Presses", "sound": "A sound", "bystander": "A bystander says"}
_DOINGS |= {"answer": "Answers", "keys": "Answers with the keys"}
_PARTS = {
    Part.GREETING: "Greeting",
    Part.REPLY: "Reply",
    Part.FILLER: "Filler",
    Part.IDLE_PROMPT: "Idle prompt",
    Part.REST: "Rest of what was cut",
    Part.REPEAT: "Repeat",
}
_ENDINGS = {
    Ended.COMPLETE: "complete",
    Ended.CUT: "cut",
    Ended.RESUMED: "paused, then resumed",
    Ended.DUCKED: "ducked",
    Ended.STALLED: "stalled",
    Ended.UNKNOWN: "ending unknown",
}


@dataclass(frozen=True)
class Entry:
    at_ms: float
    who: Who
    what: str
    words: str = ""
    mark: Mark | None = None
    why: str = ""


@dataclass(frozen=True)
class Stretch:
    """An utterance of the agent's, or a sound of its that is not speech."""

    span: Span
    label: str
    words: str = ""
    ended: Ended | None = None
    """None if it is not speech."""


@dataclass(frozen=True)
class Story:
    entries: list[Entry]
    entries_left_out: int
    overlaps: list[Span]
    stretches: list[Stretch] | None
    """None if no timeline was stored, so that only loudness is known."""
    background_dbfs: float | None


def deciding_check(call: Mapping[str, Any]) -> Check | None:
    """The check that gave the call its outcome. Of two with one reason, the earlier."""
    alike = [check for check in call["checks"] if check["outcome"] == call["outcome"]]
    if call["outcome"] != Outcome.FAIL:  # The reason may be about the whole call.
        alike = [check for check in alike if check["reason"] in call["reason"]]
    return min(alike, key=lambda check: (check["reason"] != call["reason"], check["start_ms"]), default=None)


def counterpart(check: Check | None, other: Mapping[str, Any]) -> Check | None:
    """The same check in another call, over as long a span so that the two are drawn to one scale."""
    same = [each for each in other["checks"] if check and each["check_name"] == check["check_name"]]
    if not (check and same):
        return deciding_check(other)
    found: Check = min(same, key=lambda each: abs(each["start_ms"] - check["start_ms"]))
    # A prompt that played through has no moment of its own, so we listen where this call's was cut.
    if check["start_ms"] == check["end_ms"] and found["start_ms"] < check["start_ms"] < found["end_ms"]:
        return {**found, "start_ms": check["start_ms"], "end_ms": check["end_ms"]}
    return {**found, "end_ms": max(found["end_ms"], found["start_ms"] + check["end_ms"] - check["start_ms"])}


def moment_of(check: Check | None, duration_ms: float) -> Span:
    """A check's span with a little before and after, cut short if it is long."""
    start_ms, end_ms = (check["start_ms"], check["end_ms"]) if check else (0, duration_ms)
    from_ms = max(0, min(start_ms, duration_ms) - _CONTEXT_MS)
    return Span(from_ms, min(max(end_ms, 0) + _CONTEXT_MS, from_ms + _LONGEST_MOMENT_MS, duration_ms))


def tell(
    recording: logged.Recording,
    account: Account | None,
    audible_dbfs: float | None,
    checks: Sequence[Check],
    moment: Span,
    clean: Callable[[str], str],
) -> Story:
    """`clean` takes secrets out of a text."""
    if account:
        spoken = [Span(each.start_ms, each.end_ms) for each in account.utterances]
        heard, stretches = _accounted(account), _stretches(account, clean)
    else:
        hearing = Hearing(recording, AUDIBLE_DBFS if audible_dbfs is None else audible_dbfs)
        spoken, heard, stretches = [*hearing.sounds], _loud_spells(hearing), None
    entries = [
        *(entry for event in recording.events if (entry := _logged(event))),
        *heard,
        *(Entry(at_ms, "agent", "Stops", mark="stop") for at_ms in _stops_ms(checks)),
        *(Entry(event.time_ms, "trace", *_traced(event), mark="trace") for event in recording.trace),
    ]
    # A flood of trace events gives way first, and then whatever is far from the moment.
    entries.sort(key=lambda e: (e.mark == "trace", max(moment.start_ms - e.at_ms, e.at_ms - moment.end_ms)))
    kept = [
        replace(e, what=clipped(clean(e.what)), words=clipped(clean(e.words))) for e in entries[:_MAX_ENTRIES]
    ]
    kept.sort(key=lambda e: e.at_ms)
    overlaps, background_dbfs = (
        list(_overlaps(recording, spoken)),
        account.background_dbfs if account else None,
    )
    return Story(kept, len(entries) - len(kept), overlaps, stretches, background_dbfs)


def clipped(text: str) -> str:
    return text if len(text) <= _MAX_CHARS else f"{text[:_MAX_CHARS]}…"


def _stops_ms(checks: Sequence[Check]) -> set[float]:
    """From the stored verdicts, so that a mark cannot disagree with the reason beside it."""
    stops_ms = set()
    for check in checks:
        name, value = check["check_name"], check["value"]
        was_timed = name == "stop" and value is not None and check["outcome"] != Outcome.INCONCLUSIVE
        cut_itself = check["failure_kind"] == FailureKind.SELF_INTERRUPTED
        if was_timed or cut_itself or (name == "ignores" and value == 1):
            stops_ms.add(check["end_ms"])
    return stops_ms


def _accounted(account: Account) -> Iterator[Entry]:
    for each in account.utterances:
        what = f"{_PARTS[each.part]} of {each.length_ms / 1000:.1f} s, {_ENDINGS[each.ended]}"
        yield Entry(each.start_ms, "agent", what, each.words or "", why=_why(each))
    for start_ms, end_ms in account.other_sounds:
        yield Entry(start_ms, "agent", f"A sound that is not speech, for {(end_ms - start_ms) / 1000:.1f} s")


def _why(utterance: Utterance) -> str:
    told = "; ".join(rule.told for rule in (utterance.part_rule, utterance.ended_rule) if rule)
    return f"{told[0].upper()}{told[1:]}."


def _stretches(account: Account, clean: Callable[[str], str]) -> list[Stretch]:
    speech = [
        Stretch(
            Span(each.start_ms, each.end_ms),
            f"{_PARTS[each.part]}, {_ENDINGS[each.ended]}",
            clipped(clean(each.words or "")),
            each.ended,
        )
        for each in account.utterances
    ]
    return [*(Stretch(Span(*each), "Not speech") for each in account.other_sounds), *speech]


def _loud_spells(hearing: Hearing) -> Iterator[Entry]:
    spans: list[Span] = []
    for sound in hearing.sounds:
        goes_on = spans and sound.start_ms - spans[-1].end_ms < SAME_UTTERANCE_MS
        if goes_on and not any(spans[-1].start_ms < cut.at_ms <= sound.start_ms for cut in hearing.clears):
            spans[-1] = Span(spans[-1].start_ms, sound.end_ms)
        else:
            spans.append(sound)
    return (Entry(s.start_ms, "agent", _lasts(s.start_ms, s.end_ms)) for s in spans)


def _lasts(start_ms: float, end_ms: float) -> str:
    return f"Speaks for {(end_ms - start_ms) / 1000:.1f} s"


def _overlaps(recording: logged.Recording, spoken: Sequence[Span]) -> Iterator[Span]:
    breaks = [each for each in recording.events if isinstance(each, logged.BrokeOff)]
    for line in (each for each in recording.events if isinstance(each, logged.Said)):
        within = [each for each in breaks if line.start_ms < each.at_ms < line.end_ms]
        starts_ms = [line.start_ms, *(each.again_ms for each in within)]
        for from_ms, to_ms in zip(starts_ms, [*(each.at_ms for each in within), line.end_ms], strict=True):
            for sound in spoken:
                if (start_ms := max(from_ms, sound.start_ms)) < (end_ms := min(to_ms, sound.end_ms)):
                    yield Span(start_ms, end_ms)


def _logged(event: logged.Event) -> Entry | None:
    match event:
        case logged.Said() if not event.text and event.intent in ("cut-in", "turn"):
            return Entry(event.start_ms, "caller", _lasts(event.start_ms, event.end_ms), mark="onset")
        case logged.Said():
            return Entry(event.start_ms, "caller", _DOINGS.get(event.intent, "Says"), event.text, "onset")
        case logged.BrokeOff():
            return Entry(event.at_ms, "caller", "Breaks off, to begin the line again")
        case logged.Cleared():
            return Entry(event.at_ms, "agent", f"Clears {event.dropped_ms:.0f} ms of audio", mark="clear")
        case logged.RanDry():
            return Entry(event.start_ms, "agent", f"Runs dry for {event.end_ms - event.start_ms:.0f} ms")
        case logged.RanLate() if event.lateness_ms >= _NOTABLE_LATENESS_MS:
            return Entry(event.at_ms, "line", f"Our worker ran {event.lateness_ms:.0f} ms late")
        case logged.Violation():
            return Entry(event.at_ms, "agent", "Breaks the protocol", event.detail)
        case logged.StepMissed():
            return Entry(event.at_ms, "caller", f"Gives up step {event.step + 1}, whose moment never came")
        case logged.HungUp():
            return Entry(event.at_ms, "line", f"Ended by the {event.by.replace('-', ' ')}", event.detail)
        case logged.Signalled():
            fields = "; ".join(f"{name}: {value}" for name, value in event.fields.items())
            return Entry(event.at_ms, event.by, event.name, fields, "trace")
        case logged.Heard():
            return Entry(
                event.start_ms, "agent", "At the door, says" if event.text else "Is silent", event.text
            )
        case logged.GotIn():
            return Entry(event.at_ms, "caller", "Goes on with the scenario" if event.goes_on else "Is in")
        case logged.AtDoor() | logged.MarkReturned() | logged.ScriptEnded() | logged.RanLate():
            return None
        case _:
            assert_never(event)


def _traced(event: traced.TraceEvent) -> tuple[str, str]:
    match event:
        case traced.State():
            return f"state {event.state}", ""
        case traced.PromptStarted():
            return event.type + (", protected" if event.bargein is False else ""), event.text or ""
        case traced.PromptText():
            return event.type, event.text
        case traced.PromptEnded():
            return event.type + (", interrupted" if event.interrupted else ""), ""
        case traced.Transcript():
            return event.type + ("" if event.final else ", partial"), event.text
        case traced.History():
            return "history, latest first", " | ".join(f"{m.role}: {m.text}" for m in event.messages[::-1])
        case traced.ToolCall():
            return event.type, f"{event.name} {json.dumps(event.arguments, ensure_ascii=False)}"
        case traced.Config():
            known = event.model_dump(include={*traced.Config.model_fields} - {"type", "at_ms", "unix_ms"})
            return event.type, json.dumps({k: v for k, v in known.items() if v is not None})
        case _:
            return event.type, ""
