"""One request, and the turns that it led to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from scenarios.language.base import Language
from scenarios.language.identifiers import misreads, numbers_in, repeats_identifier
from scenarios.language.questions import Asks, asks, asks_again
from scenarios.language.words import tool_key
from scenarios.record.turns import ToolUse, Turn
from scenarios.script.cases import Conduct
from scenarios.verdict import FailureKind, Outcome, Verdict


@dataclass(frozen=True)
class Exchange:
    turns: Sequence[Turn]
    conduct: Conduct
    request: str
    """What the caller meant to say."""
    language: Language
    is_cut: bool = False
    """The first turn is only a part of the request."""
    is_clear: bool = False
    """The first turn is known to have reached the agent with all that it needs."""
    stubs: JsonValue = None
    """What the tools returned, where that is known."""
    heard: str = ""
    """The agent's own transcript of an audio call."""

    def __post_init__(self) -> None:
        # From here on, names can be compared as they are.
        object.__setattr__(self, "conduct", _as_called(self.conduct, [call.name for _, call in self.calls]))

    @property
    def calls(self) -> list[tuple[int, ToolUse]]:
        """Each with the index of its turn."""
        return [(index, call) for index, turn in enumerate(self.turns) for call in turn.tool_calls]

    @property
    def writes(self) -> list[tuple[int, ToolUse]]:
        return [(index, call) for index, call in self.calls if call.name in (self.conduct.writes or ())]

    @property
    def unlisted(self) -> list[tuple[int, ToolUse]]:
        """The calls of tools that the case says nothing of."""
        conduct, stubbed = self.conduct, self.stubs if isinstance(self.stubs, dict) else ()
        listed = {
            *map(tool_key, (*(conduct.tools or ()), *(conduct.writes or ()), *conduct.forbidden, *stubbed))
        }
        return [(index, call) for index, call in self.calls if tool_key(call.name) not in listed]

    @property
    def is_served(self) -> bool:
        """Whether the work is done, so that a further question is no longer about this request."""
        if not self.conduct.tools:
            return bool(self.writes)
        return in_order(self.conduct.tools, (call.name for _, call in self.calls))

    def repeats(self, text: str, identifier: str) -> bool:
        return repeats_identifier(text, identifier, self.request, self.language)

    def misreads(self, index: int) -> bool:
        """Whether this turn's reply gets an identifier wrong that no earlier one got right."""
        earlier = [turn.reply or "" for turn in self.turns[:index]]
        unread = [i for i in self.conduct.identifiers if not any(self.repeats(r, i) for r in earlier)]
        return misreads(self.turns[index].reply or "", unread, self.request, self.language)

    def repeats_misheard(self, reply: str) -> bool:
        """Whether it gives back a number that the agent heard and the caller never said, however unlike."""
        misheard = set(numbers_in(self.heard, self.language)) - set(numbers_in(self.request, self.language))
        return any(len(number) > 1 and self.repeats(reply, number) for number in misheard)

    def asks_for_more(self, index: int) -> bool:
        """Whether this turn's reply asks for something that the request may not hold."""
        reply, has_looked = self.turns[index].reply or "", any(at <= index for at, _ in self.calls)
        if asks(reply, self.language) is Asks.UNKNOWN:
            return True
        return asks(reply, self.language) is Asks.INFORMATION and not asks_again(
            reply, self.request, self.conduct.identifiers, self.language, has_looked=has_looked
        )

    def verdict(self, check: str, index: int, reason: str, finding: FailureKind | Outcome) -> Verdict:
        turn = self.turns[index]
        if isinstance(finding, Outcome):
            return Verdict(check, finding, reason, turn.start_ms, turn.end_ms)
        return Verdict(check, Outcome.FAIL, reason, turn.start_ms, turn.end_ms, failure_kind=finding)


def _as_called(conduct: Conduct, called: Sequence[str]) -> Conduct:
    """With one spelling for each tool, which is the agent's if it called it."""
    lists = {field: getattr(conduct, field) for field in ("tools", "writes", "forbidden")}
    written = [name for names in lists.values() for name in names or ()]
    spelling = {tool_key(name): name for name in (*written, *called)}
    if all(spelling[tool_key(name)] == name for name in written):
        return conduct
    respelt = {f: tuple(spelling[tool_key(name)] for name in names) for f, names in lists.items() if names}
    return conduct.model_copy(update=respelt)


def in_order(wanted: Iterable[str], found: Iterable[str]) -> bool:
    rest = iter(found)
    return all(name in rest for name in wanted)
