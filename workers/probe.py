"""One short call on each route, to find out what works before a run depends on it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from time import monotonic

from orchestrator.plan.spec import CallSpec
from scenarios.audio_format import Finding, judge_ulaw_8k
from scenarios.recording import Recording
from scenarios.scoring import score
from scenarios.verdict import Outcome
from workers.jobs.context import rules_of
from workers.jobs.dialling import dial_order, fit_to_keep
from workers.realtime.messages import Failed, Finished
from workers.realtime.process import CallProcess
from workers.stems import Studio

# What to do about each failed check, and what the check is called here.
_ITEMS = {
    "protocol": ("protocol", "send only the messages that the protocol defines"),
    "speaks": ("speaks", "check that it sends audio on this stream, and its speech provider's keys"),
    "replies": ("hears", "check that it decodes our audio as 8 kHz mu-law, and its recogniser's keys"),
    "stays-on": ("stays on", "see the agent's log for why it closed the call"),
}


@dataclass(frozen=True)
class Probe:
    route: str
    findings: dict[str, Finding]
    recording: Recording | None = None


def probe_routes(specs: Sequence[CallSpec], studio: Studio) -> Iterator[Probe]:
    """One at a time, which is within any agent's cap."""
    with CallProcess() as process:
        for number, spec in enumerate(specs):
            id_ = f"check-{number}-{monotonic():.0f}"
            process.send(dial_order(spec, studio, id_=id_, call_id=id_, until_s=float("inf")))
            while not isinstance(report := process.receive(1), Finished | Failed):
                pass
            match fit_to_keep(report, spec):
                case Finished(recording=recording):
                    yield Probe(spec.route.name, _findings(recording, spec), recording)
                case Failed(reason=reason):
                    yield Probe(spec.route.name, {"reachable": Finding(False, reason)})


def _findings(recording: Recording, spec: CallSpec) -> dict[str, Finding]:
    scoring = score(recording, spec.script, rules_of(spec))
    findings = {"reachable": Finding(True, "it took the call")}
    for check, (item, fix) in _ITEMS.items():
        verdicts = [verdict for verdict in scoring.verdicts if verdict.check == check]
        if failed := [verdict for verdict in verdicts if verdict.outcome is Outcome.FAIL]:
            findings[item] = Finding(False, f"{failed[0].reason}. Fix: {fix}")
        else:
            findings[item] = Finding(True, verdicts[0].reason) if verdicts else Finding(None, scoring.reason)
    findings["sample rate"] = judge_ulaw_8k(recording.agent)
    return findings
