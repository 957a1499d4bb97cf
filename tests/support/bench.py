"""Places calls to the reference agent on virtual time, through the real planner, studio and checks."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cache
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import TypeAdapter
from ruamel.yaml import YAML

from orchestrator.analysis.measures.configuration import ConfigurationReport
from orchestrator.analysis.summary.figures import summarise_run
from orchestrator.plan.planner import plan_matrix
from orchestrator.settings import Settings
from orchestrator.spec import CallSpec
from orchestrator.store.db.database import open_database
from reference_agent.resources import Resources, load
from reference_agent.sessions.twilio import TwilioSession
from scenarios.record.recording import Recording
from scenarios.record.trace import TraceEvent
from scenarios.scoring import score
from scenarios.timeline.controls import learn_profile
from scenarios.timeline.profile import Profile
from scenarios.verdict import Scoring
from tests.support.recogniser import recognise
from tests.support.stored import scored_run
from tests.support.virtual import place
from workers.context import open_studio, rules_of
from workers.render.stems import Studio

ROOT = Path(__file__).parents[2]
EXAMPLE = YAML(typ="safe").load(ROOT / "examples" / "reference.yaml")
SCENARIOS: list[str] = EXAMPLE["matrix"]["scenario"]
MODES = ("speech", "hotword", "off")
ABOVE_PAUSE_MS = 400

_TRACE = TypeAdapter(tuple[TraceEvent, ...])


@dataclass(frozen=True)
class Case:
    """All that decides one call. Each field is an option of `benchmarks.faults`."""

    scenario: str
    fault: str | None = None
    mode: str = "speech"
    preset: str = "clean"
    persona: str = "calm"
    style: str = "scripted"
    seed: int = 1
    endpointing_ms: int | None = None
    """Unset, it is above the persona's pause, as in a well-tuned deployment."""
    reply_ms: int | None = None

    @property
    def command(self) -> str:
        changed = [field.name for field in fields(self) if getattr(self, field.name) != field.default]
        options = " ".join(f"--{name.replace('_', '-')} {getattr(self, name)}" for name in changed)
        return f"uv run python -m benchmarks.faults {options} -v"


@dataclass(frozen=True)
class Placed:
    spec: CallSpec
    recording: Recording
    controls: tuple[Recording, ...]

    def scoring(self, *, trace: bool = True) -> Scoring:
        """The agent behaves the same whether or not its trace is kept, so one call serves for both."""
        recording = self.recording if trace else replace(self.recording, trace=())
        return score(recording, self.spec.script, rules_of(self.spec), self.controls, recognise)


def dial(case: Case) -> Placed:
    if case.endpointing_ms is None:
        case = replace(case, endpointing_ms=_plan(case)[1].persona.pause_ms + ABOVE_PAUSE_MS)
    spec = _plan(case)[1]
    # Only faults and style change how the agent speaks when undisturbed, so other calls share controls.
    controls, _ = _plan(Case(case.scenario, case.fault, style=case.style))
    heard = tuple(_control(control.model_dump_json()) for control in controls)
    return Placed(spec, _record(spec, learn_profile(heard, spec.limits.audible_dbfs, recognise)), heard)


def configuration_of_run(placed: Iterable[Placed], *, trace: bool) -> ConfigurationReport:
    results = [(each.spec, each.scoring(trace=trace)) for each in placed]
    with TemporaryDirectory() as folder:
        db = open_database(f"sqlite:///{Path(folder) / 'talkover.db'}")
        try:
            return summarise_run(db, scored_run(db, results)).configuration
        finally:
            db.close()


def _plan(case: Case) -> tuple[list[CallSpec], CallSpec]:
    route = EXAMPLE["agent"]["routes"]["phone"]
    parameters = {name: value for name, value in route["parameters"].items() if name != "trace_url"}
    parameters |= {"faults": case.fault or "", "style": case.style}
    matrix: dict[str, Any] = {
        "agent": EXAMPLE["agent"] | {"routes": {"phone": route | {"parameters": parameters}}},
        "matrix": {
            "scenario": case.scenario,
            "persona": case.persona,
            "preset": case.preset,
            "bargeintype": "hotword" if case.mode == "hotword" else "speech",
            "bargein": case.mode != "off",
            "endpointing_ms": case.endpointing_ms or EXAMPLE["matrix"]["endpointing_ms"],
        },
        "limits": EXAMPLE["limits"] | ({"reply_ms": case.reply_ms} if case.reply_ms else {}),
    }
    plan = plan_matrix(matrix, seed=case.seed)
    calls = plan.calls()
    return list(islice(calls, plan.control_count)), next(calls)


@cache
def _control(spec_json: str) -> Recording:
    return replace(_record(CallSpec.model_validate_json(spec_json), Profile()), trace=())


def _record(spec: CallSpec, profile: Profile) -> Recording:
    resources, studio = equipment()
    session = TwilioSession(resources)
    parameters = spec.route.parameters | {"seed": str(spec.seed)}
    try:
        recording = place(
            session, spec.script, rules_of(spec), studio.render(spec), parameters, profile=profile
        )
    finally:
        session.close("the call is over")
    events = sorted(_TRACE.validate_python(session.take_trace()), key=lambda event: event.time_ms)
    return replace(recording, trace=tuple(events))


@cache
def equipment() -> tuple[Resources, Studio]:
    settings = Settings()
    return load(settings.cache_dir / "reference-agent"), open_studio(settings)
