"""Every check, each declared beside its function. Scoring, the docs' tables and the pages read this."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pkgutil import walk_packages
from typing import Literal, TypeVar

from scenarios import checks
from scenarios.language.base import Language
from scenarios.timeline.model import Timeline
from scenarios.timeline.rules import Rule
from scenarios.verdict import FailureKind, Outcome, Verdict

Judge = Callable[[Timeline], Iterable[Verdict]]
Needs = Literal["audio", "words", "trace"]
_J = TypeVar("_J", bound=Judge)

# Of two failures that start together, the one whose module comes first names the call. Others come last.
_FIRST = (
    *("connection", "patience", "stop", "signalling", "ignores", "completes"),
    *("turns", "fresh_reply", "playback", "path", "traced.heard", "traced.phantom"),
    *("traced.recovers", "traced.history", "traced.settles", "traced.state", "traced.latency", "traced.acts"),
)


@dataclass(frozen=True)
class Check:
    name: str
    judge: Judge
    """One function may give the verdicts of several checks."""
    rule: str
    kinds: tuple[FailureKind, ...]
    unit: str
    """What its `value` holds."""
    needs: Needs
    real_calls: bool
    """Whether it holds with no script, where a closing "bye" looks like any turn."""
    reads_words: bool
    """Whether it must know the language."""


_declared: list[Check] = []


def check(
    name: str,
    rule: str,
    kinds: tuple[FailureKind, ...] = (),
    *,
    unit: str = "",
    needs: Needs = "audio",
    real_calls: bool = False,
    reads_words: bool = False,
) -> Callable[[_J], _J]:
    """Declares a check, in any module of this package. It is then made of every call."""

    def declare(judge: _J) -> _J:
        # Stacked declarations are made from the bottom up.
        _declared.insert(
            0, Check(name, judge, rule, kinds, unit, needs, real_calls, reads_words or needs == "words")
        )
        return judge

    return declare


@cache
def all_checks() -> dict[str, Check]:
    prefix = f"{checks.__name__}."
    for module in walk_packages(checks.__path__, prefix):
        import_module(module.name)

    def place(each: Check) -> tuple[int, str, int]:
        module = each.judge.__module__.removeprefix(prefix)
        rank = _FIRST.index(module) if module in _FIRST else len(_FIRST)
        return rank, module, each.judge.__code__.co_firstlineno

    return {each.name: each for each in sorted(_declared, key=place)}


@cache
def judges(*, scripted: bool = True) -> tuple[Judge, ...]:
    return tuple(dict.fromkeys(each.judge for each in all_checks().values() if scripted or each.real_calls))


def in_language(verdict: Verdict, language: Language) -> Verdict:
    """As it is, unless it rests on words of a language that talkover does not know."""
    if language.is_whole or not all_checks()[verdict.check].reads_words:
        return verdict
    reason = (
        f"this check reads words, and talkover does not know those of {language.name}. "
        "Fix: use a scenario that judges audio alone"
    )
    return Verdict(verdict.check, Outcome.INCONCLUSIVE, reason, verdict.start_ms, verdict.end_ms)


def rule_text(name: str) -> str | None:
    """What a verdict's `rule` says. None for one that these rules no longer have."""
    if name in all_checks():
        return all_checks()[name].rule
    return next((f"{rule.told.capitalize()}." for rule in Rule if rule == name), None)
