"""Takes the door out of a call, so that the timeline is of the scenario alone, and puts its times back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from scenarios.language.base import Language
from scenarios.language.matching import match
from scenarios.record.recording import (
    AtDoor,
    Event,
    GotIn,
    Heard,
    HungUp,
    Recording,
    Said,
    Signalled,
    Violation,
)
from scenarios.record.trace import CALLER_ROLES, History, Message, TraceEvent, Transcript
from scenarios.record.turns import DoorTurn
from scenarios.timeline.hearing import RTP_HOLE
from scenarios.timeline.stored import Account
from scenarios.timeline.tolerances import SAME_UTTERANCE_MS, WINDOW_MS

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

T = TypeVar("T", bound="DataclassInstance")

_TIMES = ("at_ms", "start_ms", "end_ms", "again_ms")
_TRACED_TIMES = ("at_ms", "start_ms", "audio_from_ms", "audio_to_ms")
# What an agent tells of a prompt, which it may do before the prompt is heard.
_ANNOUNCES = ("prompt_started", "prompt_text", "first_token", "first_audio")
# An agent may report the caller's words this long after it has begun to reply.
_TRANSCRIBED_WITHIN_MS = 3000


@dataclass(frozen=True)
class _Gap:
    """From the start of a question to the start of what followed the answer, which takes its place."""

    from_ms: int
    to_ms: int
    lines: Sequence[Said]

    def holds(self, at_ms: float) -> bool:
        return self.from_ms <= at_ms < self.to_ms


class Inside:
    """One stretch of a call in which the scenario played."""

    def __init__(
        self, whole: Recording, gaps_ms: Sequence[tuple[float, float]], end_ms: float, language: Language
    ) -> None:
        lines = [each for each in whole.events if isinstance(each, Said) and each.is_at_door]
        edges_ms = ([int(ms) // WINDOW_MS * WINDOW_MS for ms in gap] for gap in gaps_ms)
        self._gaps = [_Gap(a, b, [e for e in lines if a <= e.start_ms < b]) for a, b in edges_ms if a < b]
        self._whole, self._end_ms, self._language = whole, end_ms, language
        per_ms = whole.rate_hz // 1000
        kept = np.zeros(len(whole.agent), np.bool_)
        kept[: int(min(end_ms, whole.duration_ms) * per_ms)] = True
        for gap in self._gaps:
            kept[gap.from_ms * per_ms : gap.to_ms * per_ms] = False
        self.recording = replace(
            whole,
            caller=whole.caller[kept],
            agent=whole.agent[kept],
            events=tuple(_moved(each, self._inner_ms) for each in whole.events if self._keeps(each)),
            trace=tuple(self._traced(each) for each in whole.trace if self._keeps_traced(each)),
        )

    def restored(self, found: T) -> T:
        """With its times on the whole call's clock."""
        return _moved(found, self._outer_ms)

    def restored_account(self, account: Account) -> Account:
        def spans(inner: Sequence[tuple[float, float]]) -> tuple[tuple[float, float], ...]:
            return tuple((self._outer_ms(start_ms), self._outer_ms(end_ms)) for start_ms, end_ms in inner)

        return replace(
            account,
            turns=tuple(map(self.restored, account.turns)),
            utterances=tuple(map(self.restored, account.utterances)),
            other_sounds=spans(account.other_sounds),
            route=replace(account.route, holes=spans(account.route.holes)),
        )

    def _inner_ms(self, at_ms: float) -> float:
        return at_ms - sum(min(at_ms, gap.to_ms) - gap.from_ms for gap in self._gaps if gap.from_ms < at_ms)

    def _outer_ms(self, at_ms: float) -> float:
        for gap in self._gaps:
            at_ms += gap.to_ms - gap.from_ms if at_ms >= gap.from_ms else 0
        return at_ms

    def _keeps(self, event: Event) -> bool:
        at_ms = _time_ms(event)
        if isinstance(event, AtDoor | GotIn | Heard) or (isinstance(event, Said) and event.is_at_door):
            return False
        # A protocol's own messages are the whole call's.
        lasts = isinstance(event, Violation | HungUp) or (
            isinstance(event, Signalled) and event.name != RTP_HOLE
        )
        return at_ms < self._end_ms and (lasts or not any(gap.holds(at_ms) for gap in self._gaps))

    def _keeps_traced(self, event: TraceEvent) -> bool:
        at_ms = event.time_ms
        if event.type == "config":
            return True
        for gap in self._gaps:
            is_answered = not gap.lines or at_ms >= gap.lines[-1].end_ms
            if event.type in _ANNOUNCES and gap.from_ms - SAME_UTTERANCE_MS <= at_ms < gap.to_ms:
                return is_answered and at_ms >= gap.from_ms and gap.to_ms - at_ms < SAME_UTTERANCE_MS
            if gap.holds(at_ms) or (at_ms < 0 and not gap.from_ms):
                # What a tool does in mid-scenario may be what the scenario is about.
                is_done = event.type == "tool_call" and gap.from_ms > 0
                return is_done or (is_answered and event.type in ("state", "history"))
            is_late = isinstance(event, Transcript) and 0 <= at_ms - gap.to_ms < _TRANSCRIBED_WITHIN_MS
            if is_late and gap.lines and not self._is_scenarios(gap.to_ms, at_ms):
                return not self._is_like(gap.lines[-1], getattr(event, "text", ""))
        is_of_next = event.type in _ANNOUNCES and at_ms >= self._end_ms - SAME_UTTERANCE_MS
        return at_ms < self._end_ms and not is_of_next

    def _is_like(self, line: Said, text: str) -> bool:
        return match(line.text, text, self._language).alike

    def _is_scenarios(self, from_ms: float, to_ms: float) -> bool:
        """Whether the caller began a line in this time."""
        return any(isinstance(each, Said) and from_ms <= each.start_ms < to_ms for each in self._whole.events)

    def _traced(self, event: TraceEvent) -> TraceEvent:
        times = ((name, getattr(event, name, None)) for name in _TRACED_TIMES)
        update: dict[str, object] = {n: self._inner_ms(ms) for n, ms in times if isinstance(ms, int | float)}
        if isinstance(event, History):
            update["messages"] = self._without_door(event)
        return event.model_copy(update=update)

    def _without_door(self, history: History) -> tuple[Message, ...]:
        """Each gap's answers go, with the questions before them."""
        messages = [*history.messages]
        for gap in (each for each in self._gaps if each.lines and each.from_ms <= history.time_ms):
            if not gap.from_ms:
                del messages[: self._count_at_door(messages, gap)]
                continue
            for line in gap.lines:
                own = (
                    at
                    for at, each in enumerate(messages)
                    if _is_callers(each) and self._is_like(line, each.text)
                )
                if (at := next(own, None)) is not None:
                    del messages[at - (at > 0 and not _is_callers(messages[at - 1])) : at + 1]
        return tuple(messages)

    def _count_at_door(self, messages: Sequence[Message], gap: _Gap) -> int:
        """An answer is known as the agent wrote it down, which may be unlike what was said."""
        earlier = (e for e in reversed(self._whole.trace) if isinstance(e, History) and e.time_ms < gap.to_ms)
        kept = next((each.messages for each in earlier), ())
        written = {each.text for each in kept if _is_callers(each)}
        opening = enumerate(messages[: max(len(kept), 2 * len(gap.lines))], 1)
        answers = (
            count
            for count, each in opening
            if _is_callers(each) and (each.text in written or self._is_like(gap.lines[-1], each.text))
        )
        return max(answers, default=0)


def _is_callers(message: Message) -> bool:
    return message.role.casefold() in CALLER_ROLES


def _time_ms(event: Any) -> float:
    return float(getattr(event, "at_ms" if hasattr(event, "at_ms") else "start_ms"))


def _moved(found: T, move: Callable[[float], float]) -> T:
    times: dict[str, Any] = {name: move(getattr(found, name)) for name in _TIMES if hasattr(found, name)}
    return replace(found, **times)


@dataclass(frozen=True)
class Visit:
    """A call that began at a door."""

    stretches: Sequence[Inside]
    """There are several if a question made the scenario start again."""
    got_in: bool
    """Whether the caller was inside when the call ended."""
    turns: tuple[DoorTurn, ...]
    was_greeted: bool


@lru_cache(maxsize=32)  # What is learnt from a control call is cached on its recording's identity.
def visit_of(recording: Recording, language: Language, *, tests_greeting: bool = False) -> Visit | None:
    """None for a call with no door."""
    marks = [each for each in recording.events if isinstance(each, AtDoor | GotIn)]
    if not marks:
        return None
    stretches, gaps_ms = [], list[tuple[float, float]]()
    for before, mark in pairwise(marks):
        if isinstance(mark, GotIn) and mark.goes_on:
            gaps_ms.append((before.at_ms, mark.at_ms))
        elif isinstance(mark, GotIn):
            stretches += [Inside(recording, gaps_ms, before.at_ms, language)] if gaps_ms else []
            gaps_ms = [(0, mark.at_ms)]
    got_in = not is_shut_out(recording)
    if tests_greeting:
        stretches = [Inside(recording, (), marks[1].at_ms, language)] if got_in else []
    elif gaps_ms:
        stretches.append(Inside(recording, gaps_ms, float("inf") if got_in else marks[-1].at_ms, language))
    turns = tuple(_turns(recording))
    return Visit(stretches, got_in, turns, was_greeted=bool(turns and turns[0].heard))


def is_shut_out(recording: Recording) -> bool:
    """Whether the call ended with the caller at a door."""
    marks = (each for each in reversed(recording.events) if isinstance(each, AtDoor | GotIn))
    return isinstance(next(marks, None), AtDoor)


def _turns(recording: Recording) -> Iterator[DoorTurn]:
    events = [e for e in recording.events if isinstance(e, Heard) or (isinstance(e, Said) and e.is_at_door)]
    for at, heard in enumerate(events):
        if isinstance(heard, Heard):
            lines = []
            for line in events[at + 1 :]:
                if not isinstance(line, Said):
                    break
                lines.append(line)
            yield DoorTurn(
                heard.text,
                heard.move,
                said=" ".join(line.text for line in lines if line.intent == "answer"),
                pressed="".join(line.text for line in lines if line.intent == "keys"),
                waited_ms=lines[0].start_ms - heard.end_ms if lines else None,
                question=heard.question,
                why=heard.why,
            )


def behind_door(controls: Sequence[Recording], language: Language) -> tuple[Recording, ...]:
    """Of each call, what shows how the agent behaves inside. One that never got in shows nothing."""
    visits = ((each, visit_of(each, language)) for each in controls)
    return tuple(v.stretches[-1].recording if v else each for each, v in visits if not v or v.got_in)


@lru_cache(maxsize=32)
def with_door(recording: Recording) -> Recording:
    """As a call with no door, for a test of the greeting, which comes before it."""
    return replace(recording, events=tuple(e for e in recording.events if not isinstance(e, AtDoor | GotIn)))
