"""Every factor: a stored fact about a call that may explain its outcome.

A factor's columns, its place in the views and the API, its filter and its part in the search for causes all
follow from its line in `FACTORS`. A new one goes last, as its column does in the views.
"""

import math
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from typing import Any, NamedTuple, get_args

from sqlalchemy import BigInteger, Boolean, Column, Double, Integer
from sqlalchemy.types import TypeEngine

from orchestrator.store.schema.columns import AnyText, UtcTime
from scenarios.script.model import BargeInType


class Source(Enum):
    """Where a factor's value comes from. Each is a column of `calls`, so that analysis scans one table."""

    PATH = auto()
    """The field of that name in the call's `Conditions`."""
    SETTINGS = auto()
    """The field of that name in its `AgentSettings`."""
    PLAN = auto()
    """A label that `write_specs` makes from the rest of its spec."""
    CLAIM = auto()
    """Set as an attempt is claimed. Each attempt keeps its own."""
    ATTEMPT = auto()
    """Passed by name to `finish_attempt`. Each attempt keeps its own."""
    RECORDING = auto()
    """Taken from the recording, and kept for the call alone."""
    SCORING = auto()
    """The field of that name in a scoring's `Configuration`. Each scoring keeps its own."""


class Null(NamedTuple):
    """A null that lies at one end of a number's scale: no echo is the greatest echo loss of all."""

    words: str
    number: float


@dataclass(frozen=True)
class Factor:
    name: str
    sql_type: type[TypeEngine[Any]]
    source: Source
    _: KW_ONLY
    required: bool = False
    """Whether its source always gives it a value."""
    null: Null | None = None
    worse_when_low: bool = False
    is_load: bool = False
    """Heavy load is named ahead of a worker or a time that picks the same calls."""
    may_be_effect: bool = False
    """A failure may have shaped it, so it is named only where nothing else explains the failure."""
    choices: tuple[str, ...] = ()
    """The only values that its filter takes."""
    description: str | None = None
    """For the API's account of an attempt."""


# Of two factors of one sort that pick the same calls, the search for causes names the earlier. What the
# checks measure (stop_ms, measured_bargeintype and so on) describes the failure itself, and is no factor.
FACTORS = (
    Factor("echo_loss_db", Double, Source.PATH, null=Null("no echo", math.inf), worse_when_low=True),
    Factor("snr_db", Double, Source.PATH, null=Null("no noise", math.inf), worse_when_low=True),
    Factor("loss_pct", Double, Source.PATH),
    Factor("jitter_ms", Double, Source.PATH),
    Factor("delay_ms", Double, Source.PATH),
    Factor("echo_delay_ms", Double, Source.PATH, null=Null("no echo", -math.inf)),
    Factor("rt60_s", Double, Source.PATH, null=Null("no room", -math.inf)),
    Factor("distortion_pct", Double, Source.PATH),
    Factor("clip_dbfs", Double, Source.PATH, worse_when_low=True),
    Factor("gain_db", Double, Source.PATH, worse_when_low=True),
    Factor("echo_change_ms", Double, Source.PATH),
    Factor("loss_burst_ms", Double, Source.PATH),
    Factor("bargeintype", AnyText, Source.SETTINGS, choices=get_args(BargeInType)),
    Factor("bargein", Boolean, Source.SETTINGS),
    Factor("kill_on_barge_in", Boolean, Source.SETTINGS),
    Factor("endpointing_ms", BigInteger, Source.SETTINGS),
    Factor("agent", AnyText, Source.PLAN, required=True),
    Factor("agent_version", AnyText, Source.PLAN),
    Factor("scenario", AnyText, Source.PLAN, required=True),
    Factor("persona", AnyText, Source.PLAN, required=True),
    Factor("preset", AnyText, Source.PLAN, required=True),
    Factor("route", AnyText, Source.PLAN, required=True),
    Factor("protocol", AnyText, Source.PLAN, required=True),
    Factor("wire_codec", AnyText, Source.PLAN, required=True),
    Factor("device", AnyText, Source.PLAN, required=True),
    Factor("room", AnyText, Source.PLAN, required=True),
    Factor("noise", AnyText, Source.PLAN, required=True),
    Factor("codec", AnyText, Source.PLAN, required=True),
    Factor("echo_control", AnyText, Source.PATH, required=True),
    Factor("echo_source", AnyText, Source.PATH, required=True),
    Factor("perturbation", AnyText, Source.PLAN),
    Factor("case_name", AnyText, Source.PLAN),
    Factor("worker", AnyText, Source.CLAIM, required=True),
    Factor("concurrent_calls", Integer, Source.CLAIM, required=True, is_load=True),
    Factor(
        "cpu_pressure",
        Double,
        Source.ATTEMPT,
        is_load=True,
        description="Of the worker's host, from 0 to 1. Null if unknown.",
    ),
    Factor("started_at", UtcTime, Source.CLAIM, required=True),
    Factor("residual_echo_loss_db", Double, Source.RECORDING, may_be_effect=True),
    Factor("applied_bargeintype", AnyText, Source.SCORING, may_be_effect=True),
    Factor("applied_endpointing_ms", BigInteger, Source.SCORING, may_be_effect=True),
    Factor("supported_bargeintypes", AnyText, Source.SCORING, may_be_effect=True),
    Factor("prompt_bargein", Boolean, Source.SCORING, may_be_effect=True),
    Factor("lateness_ms", Double, Source.ATTEMPT, may_be_effect=True),
)
FROM_SPEC = (Source.PATH, Source.SETTINGS, Source.PLAN)
FROM_DIALLING = (Source.CLAIM, Source.ATTEMPT, Source.RECORDING)


def factor_names(*sources: Source) -> tuple[str, ...]:
    return tuple(factor.name for factor in FACTORS if factor.source in sources)


def factor_columns(*sources: Source, filled_later: bool = False) -> list[Column[Any]]:
    return [
        Column(factor.name, factor.sql_type, nullable=filled_later or not factor.required)
        for factor in FACTORS
        if factor.source in sources
    ]
