"""What planning produces: a frozen description of each call, and of the run that holds them."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, JsonValue

from personas.model import Persona
from presets.model import BadValue, Conditions
from scenarios.script.cases import TextScript
from scenarios.script.model import BargeInType, Limits, Script
from scenarios.verdict import FailureKind, ReplyMeasure

Scalar = bool | int | float | str
Purpose = Literal["test", "control", "check", "replay", "margin", "isolate", "tune", "recheck"]
Share = Annotated[float, Field(ge=0, le=1)]

AUGMENT = "augment"
"""The prefix of the factors that a persona's transforms give."""

_sorted_json = json.JSONEncoder(sort_keys=True).encode


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class AgentIdentity(_Model):
    name: str
    version: str | None = None
    metadata: dict[str, Scalar] = {}


class AgentSettings(_Model):
    """What this call asks of the agent. None means that the matrix did not say."""

    bargeintype: BargeInType | None = None
    bargein: bool | None = None
    kill_on_barge_in: bool | None = None
    endpointing_ms: int | None = None
    custom: dict[str, Scalar] = {}


class Route(_Model):
    """How this call reaches the agent. Secrets and the call's id are still placeholders."""

    name: str
    protocol: str
    wire_codec: str
    rate_hz: int
    url: str
    headers: dict[str, str] = {}
    parameters: dict[str, str] = {}
    options: dict[str, JsonValue] = {}


class Spec(_Model):
    """What a call of any kind has. Calls of a run share their parts, which are stored once."""

    purpose: Purpose
    agent: AgentIdentity
    settings: AgentSettings
    limits: Limits
    seed: int
    repeat: int

    def factors(self) -> dict[str, Any]:
        """What may set this call apart from another, by the names that a matrix uses."""
        return {
            "agent_version": self.agent.version,
            **self.settings.model_dump(exclude={"custom"}),
            **{f"settings.{name}": value for name, value in self.settings.custom.items()},
            **{f"metadata.{name}": value for name, value in self.agent.metadata.items()},
        }


class CallSpec(Spec):
    """Everything about one audio call."""

    route: Route
    persona: Persona
    script: Script
    conditions: Conditions

    def factors(self) -> dict[str, Any]:
        path = dict(self.conditions)
        path |= {f"{AUGMENT}.{name}": value for name, value in path.pop("augment")}
        names = {"scenario": self.script.name, "persona": self.persona.name, "preset": path.pop("name")}
        return names | {"route": self.route.name} | super().factors() | path


class TextSpec(Spec):
    """Everything about one text call."""

    route: Route
    script: TextScript

    def factors(self) -> dict[str, Any]:
        script = self.script
        names = {"scenario": script.name, "case": script.case.label, "perturbation": script.perturbation}
        return names | {"route": self.route.name} | super().factors() | NO_AUDIO


class RecordingSpec(Spec):
    """What is known of a real call: what its metadata says, and the echo that was measured."""

    route: str
    device: str
    codec: str
    echo_loss_db: float | None
    echo_delay_ms: float | None

    def factors(self) -> dict[str, Any]:
        return {"route": self.route} | super().factors() | self.model_dump(exclude=set(Spec.model_fields))


SpecT = TypeVar("SpecT", bound=Spec)
NO_AUDIO = dict.fromkeys(("persona", "preset", "device", "room", "noise", "codec"), "none")
NO_AUDIO |= {"echo_source": "acoustic", "echo_control": "off"}
"""The names under which a call with no caller and no path is listed."""


def _percentile(name: str) -> str:
    if not re.fullmatch("p[1-9][0-9]?", name):
        raise BadValue("this names no percentile", "write p1 to p99, as in {p95: 800}")
    return name


def _baseline(ref: str) -> str:
    if not re.fullmatch("[^:]+|latest:[^=]+=.*|version:.+", ref):
        raise BadValue(
            "this names no baseline", "write a run's id, latest, latest:LABEL=VALUE or version:VERSION"
        )
    return ref


def version_named(ref: str | None) -> str | None:
    """The version, if the baseline is one that is dialled within the run itself."""
    return ref.removeprefix("version:") if ref and ref.startswith("version:") else None


Timing = Literal["stop_ms", "reply_ms", "recovery_ms"]
_Percentiles = dict[Annotated[str, AfterValidator(_percentile)], Annotated[float, Field(ge=0)]]


class GateRules(_Model):
    min_pass_rate: Share = 0.95
    max_rate: dict[FailureKind, Share] = {}
    min_judged: Share = 0.8
    max_percentile: dict[Literal[Timing, ReplyMeasure], _Percentiles] = {}
    baseline: Annotated[str, Field(max_length=1000), AfterValidator(_baseline)] | None = None
    recheck_share: Share = 0.15

    def recheck_budget(self, test_calls: int) -> int:
        """The most calls that the gate may add to settle its doubts about a regression."""
        return int(self.recheck_share * test_calls + 1e-9) if self.baseline else 0


@dataclass(frozen=True)
class Webhook:
    url: str
    secret_name: str


@dataclass(frozen=True)
class Destination:
    """A host that a run would address, the secrets used with it, and the field that says so."""

    url: str
    secret_names: frozenset[str]
    field: str


@dataclass(frozen=True)
class Launch:
    """A matrix file's `agent.command`. Only a file on this machine gives one, and it is never stored."""

    command: str
    file: Path
    timeout_s: float


@dataclass(frozen=True)
class Plan:
    name: str
    labels: dict[str, str]
    agent_name: str
    max_concurrent_calls: int
    seed: int
    gate: GateRules
    matrix: dict[str, object]
    """The matrix as submitted, for the record."""
    call_count: int
    control_count: int
    calls: Callable[[], Iterator[Spec]]
    """In dialling order: control calls, then the rest shuffled. Lazy, since a run may be huge."""
    secret_names: frozenset[str] = frozenset()
    """The NAME of every `{secret.NAME}` that some call needs."""
    axes: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Each axis and its values, as they are shown."""
    estimated_call_s: float = 0
    """All calls end to end, control calls included."""
    estimated_wall_s: float = 0
    """With as many calls at once as the agent's cap allows."""
    webhook: Webhook | None = None
    destinations: tuple[Destination, ...] = ()
    """Of every call, of the speech services and of the webhook."""
    audio: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    """What the matrix's audio and case files became, by digest."""
    audio_fields: Mapping[str, str] = field(default_factory=dict)
    """Each reference to the user's audio that some call needs, and a field that holds it."""
    versions: frozenset[str | None] = frozenset()
    """Of the agent, on the routes that are dialled."""
    text_count: int = 0
    """How many of `call_count` are text calls. They come last."""
    replay_of: str | None = None
    """The stored call that this plan's `replay` calls place again."""
    baseline_id: str | None = None
    """The run that `gate.baseline` named at submission."""
    max_calls_per_s: float | None = None
    launch: Launch | None = None


def config_hasher(agent: AgentIdentity) -> Callable[[AgentSettings], str]:
    """Gives each `config_hash`, going through the agent's metadata only once.

    It identifies what was asked of the agent. The version is left out, so that builds can be compared.
    """
    start = hashlib.sha256(f'{{"metadata": {_sorted_json(agent.metadata)}, "settings": '.encode())

    def finish(settings: AgentSettings) -> str:
        whole = start.copy()
        whole.update(f"{_sorted_json(settings.model_dump(exclude_defaults=True))}}}".encode())
        return whole.hexdigest()[:12]

    return finish
