"""One short call on each route, to find out what works before a run depends on it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from tempfile import TemporaryDirectory
from time import monotonic, sleep

from orchestrator.plan.placeholders import takes_trace
from orchestrator.plan.spec import CallSpec
from orchestrator.settings import Settings
from orchestrator.store import traces
from orchestrator.store.database import Database, open_database
from scenarios.audio_format import Finding, judge_ulaw_8k
from scenarios.recording import Recording
from scenarios.scoring import score
from scenarios.trace import merged
from scenarios.verdict import Outcome
from workers.jobs.context import rules_of
from workers.jobs.dialling import dial_order, fit_to_keep, new_trace_url
from workers.realtime.messages import Failed, Finished
from workers.realtime.process import CallProcess
from workers.stems import Studio
from workers.traces.receiver import Receiver
from workers.traces.trust import doubt_about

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


def probe_routes(specs: Sequence[CallSpec], studio: Studio, settings: Settings) -> Iterator[Probe]:
    """One at a time, which is within any agent's cap."""
    with CallProcess() as process:
        for number, spec in enumerate(specs):
            yield _probe(process, spec, studio, settings, f"check-{number}-{monotonic():.0f}")


def _probe(process: CallProcess, spec: CallSpec, studio: Studio, settings: Settings, id_: str) -> Probe:
    with ExitStack() as stack:
        db, url = None, ""
        if takes_trace(spec.route):
            folder = stack.enter_context(TemporaryDirectory())
            db = stack.enter_context(closing(open_database(f"sqlite:///{folder}/trace.db")))
            base = stack.enter_context(closing(Receiver(db, settings))).base_url()
            url = new_trace_url(db, base, spec, id_=id_, run_id=id_)
        process.send(dial_order(spec, studio, id_=id_, call_id=id_, until_s=float("inf"), trace_url=url))
        while not isinstance(report := process.receive(1), Finished | Failed):
            pass
        report = fit_to_keep(report, spec)
        if isinstance(report, Failed):
            return Probe(spec.route.name, {"reachable": Finding(False, report.reason)})
        assert isinstance(report, Finished)
        recording, findings = report.recording, _findings(report.recording, spec)
        if db is None:
            findings["trace"] = Finding(None, "none asked for. Checks on what it heard need {trace_url}")
            return Probe(spec.route.name, findings, recording)
        posted = _await_trace(db, report)
        findings["trace"] = _trace_finding(
            posted, doubt_about(posted, recording, spec.limits.audible_dbfs), base
        )
        return Probe(
            spec.route.name, findings, replace(recording, trace=merged(recording.trace, posted.events))
        )


def _await_trace(db: Database, finished: Finished) -> traces.PostedTrace:
    if finished.start_s is not None:
        traces.note_stream_start(db, finished.id, finished.start_s)
    sleep(traces.GRACE_S)
    with db.read() as connection:
        return traces.read_trace(connection, finished.id)


def _trace_finding(posted: traces.PostedTrace, doubt: str | None, base: str) -> Finding:
    if doubt:
        return Finding(False, f"a run would set it aside, as {doubt}")
    if not posted.events:
        fix = f"have the agent post to the URL that it is given; if it cannot reach {base}, see docs/trace.md"
        return Finding(False, f"no event of a known type came. Fix: {fix}")
    counts = ", ".join(f"{count} {kind}" for kind, count in Counter(e.type for e in posted.events).items())
    return Finding(
        True, f"events came: {counts}" + (" (timed by arrival)" if posted.timed_by_arrival else "")
    )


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
