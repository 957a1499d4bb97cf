"""One short call on each route, to find out what works before a run depends on it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from time import monotonic, sleep

import soxr

from orchestrator.plan.placeholders import takes_trace
from orchestrator.plan.spec import CallSpec, Route
from orchestrator.settings import Settings
from orchestrator.store import traces
from orchestrator.store.database import Database, open_database
from scenarios.audio_format import Finding, damage, judge_ulaw_8k
from scenarios.recording import Recording
from scenarios.scoring import score
from scenarios.trace import TraceEvent
from scenarios.verdict import Outcome
from workers.jobs.context import rules_of
from workers.jobs.dialling import dial_order, fit_to_keep, new_trace_url
from workers.realtime.messages import Failed, Finished
from workers.realtime.process import CallProcess
from workers.stems import Studio
from workers.text.probe import probe_text
from workers.traces.receiver import Receiver
from workers.traces.spans.joining import wait_for_root, with_spans
from workers.traces.trust import doubt_about, with_trace

# What to do about each failed check, and what the check is called here.
_ITEMS = {
    "protocol": ("protocol", "send only the messages that the protocol defines"),
    "speaks": ("speaks", "check that it sends audio on this stream, and its speech provider's keys"),
    "replies": ("hears", "check that it decodes our audio as the route sends it, and its recogniser's keys"),
    "stays-on": ("stays on", "see the agent's log for why it closed the call"),
}


@dataclass(frozen=True)
class Probe:
    route: str
    findings: dict[str, Finding]
    recording: Recording | None = None

    @property
    def tried(self) -> bool:
        """Whether the call got far enough to show if the agent answers."""
        answers = self.findings.get("hears") or self.findings.get("replies")
        return answers is not None and answers.fits is not None


def probe_routes(specs: Sequence[CallSpec], studio: Studio, settings: Settings) -> Iterator[Probe]:
    """One at a time, which is within any agent's cap."""
    with CallProcess() as process:
        for number, spec in enumerate(specs):
            if spec.text:
                yield Probe(spec.route.name, probe_text(spec))
            else:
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
            findings["trace"] = _in_band_finding(recording.trace)
            return Probe(spec.route.name, findings, recording)
        posted, audible_dbfs = _await_trace(db, report), spec.limits.audible_dbfs
        doubt = doubt_about(posted, recording, audible_dbfs)
        traced, span_doubt = with_spans(db, id_, with_trace(recording, posted, doubt), audible_dbfs)
        with db.read() as connection:
            posted = traces.read_trace(connection, id_)
        findings["trace"] = _trace_finding(posted, doubt or span_doubt, base)
        return Probe(spec.route.name, findings, traced)


def _await_trace(db: Database, finished: Finished) -> traces.PostedTrace:
    if finished.start_s is not None:
        traces.note_stream_start(db, finished.id, finished.start_s)
    sleep(traces.GRACE_S)
    wait_for_root(db, finished.id)
    with db.read() as connection:
        return traces.read_trace(connection, finished.id)


def _trace_finding(posted: traces.PostedTrace, doubt: str | None, base: str) -> Finding:
    if doubt:
        return Finding(False, f"a run would set it aside, as {doubt}")
    if not posted.everything:
        fix = f"have the agent post to the URL that it is given; if it cannot reach {base}, see docs/trace.md"
        return Finding(False, f"no event of a known type came. Fix: {fix}")
    timing = " (timed by arrival)" if posted.timed_by_arrival else ""
    return Finding(True, f"events came: {_counted(posted.everything)}{timing}")


def _in_band_finding(events: Sequence[TraceEvent]) -> Finding:
    if events:
        return Finding(True, f"events came in-band: {_counted(events)}")
    return Finding(None, "none asked for. Checks on what it heard need {trace_url}")


def _counted(events: Sequence[TraceEvent]) -> str:
    return ", ".join(f"{count} {kind}" for kind, count in Counter(event.type for event in events).items())


def _findings(recording: Recording, spec: CallSpec) -> dict[str, Finding]:
    scoring = score(recording, spec.script, rules_of(spec))
    findings = {"reachable": Finding(True, "it took the call")}
    for check, (item, fix) in _ITEMS.items():
        verdicts = [verdict for verdict in scoring.verdicts if verdict.check == check]
        if failed := [verdict for verdict in verdicts if verdict.outcome is Outcome.FAIL]:
            findings[item] = Finding(False, f"{failed[0].reason}. Fix: {fix}")
        else:
            findings[item] = Finding(True, verdicts[0].reason) if verdicts else Finding(None, scoring.reason)
    findings["sample rate"] = _format_finding(recording, spec.route)
    return findings


def _format_finding(recording: Recording, route: Route) -> Finding:
    played = recording.agent
    narrow = played if recording.rate_hz == 8000 else soxr.resample(played, recording.rate_hz, 8000)
    finding = judge_ulaw_8k(narrow)
    if finding.fits and (spoilt := damage(played, narrow)):
        return Finding(False, spoilt)
    if finding.fits is None or route.wire_codec == "g711-ulaw":
        return finding
    if finding.fits:
        return Finding(True, "its speech sounds right")
    # The rest of what it says is about mu-law.
    sound = (
        finding.detail.partition("), as ")[0] + ")" if "), as " in finding.detail else "its audio is noise"
    )
    return Finding(
        False, f"{sound}. Fix: listen to the call; if so, match the route's rate and codec to its own"
    )
