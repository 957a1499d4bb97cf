"""What a search for causes covers, and what it finds. `dataclasses.asdict` gives the JSON that users see."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from orchestrator.analysis.estimates import Rate
from orchestrator.spec import Scalar

Finding = Literal["explained", "no-cause", "too-little-data", "fails-everywhere"]


@dataclass(frozen=True)
class Scope:
    """The judged test calls that meet all that is given: one run, or an agent over a span of time."""

    run_id: str | None = None
    agent: str | None = None
    since: datetime | None = None
    """Calls dialled at this time or later. It must have a zone, as must `until`."""
    until: datetime | None = None
    """Calls dialled before this time."""


@dataclass(frozen=True)
class Range:
    """Both ends are included, and None leaves one open. Times are ISO 8601 text."""

    min: float | str | None
    max: float | str | None
    or_null: bool
    """Whether calls with no value, such as those with no echo, belong to it too."""


Factors = dict[str, list[Scalar | None] | Range]
"""Column name to its values or range. A call must meet every entry."""


@dataclass(frozen=True)
class Alternative:
    """Another account of the same failures, which these calls cannot rule out."""

    factors: Factors
    condition: str
    same_calls: bool
    """Whether it picks exactly the same calls, or only much the same."""
    to_separate: str
    """A sentence naming the calls that would tell it from the cause."""


@dataclass(frozen=True)
class Cause:
    failure_kind: str
    call_kind: str
    """Each kind of call is searched apart."""
    sentence: str
    condition: str
    """The factors in words, as they follow "calls with"."""
    factors: Factors
    with_cause: Rate
    without_cause: Rate
    """Both rates are of failure, and leave out the calls that an earlier cause explains."""
    p_value: float
    """Corrected for everything that was tried."""
    alternatives: list[Alternative]
    notes: list[str]
    """Sentences to show under `sentence`, including what the alternatives amount to."""
    listen: list[str]
    """Ids of calls that failed under the cause."""
    contrast: str | None
    """The id of a like call that passed without it."""
    sql: str
    """Gives the counts of `with_cause` and `without_cause`, on either database."""


@dataclass(frozen=True)
class KindFinding:
    failure_kind: str
    call_kind: str
    finding: Finding
    sentence: str
    failures: Rate
    """Among the calls of the scenarios that can show this kind."""


@dataclass(frozen=True)
class Explanation:
    judged_calls: int
    causes: list[Cause]
    """Strongest first."""
    kinds: list[KindFinding]
    """One for each kind of failure that occurred in each kind of call, commonest first."""
