"""Places a few calls on each route, to find out what works before a run depends on it."""

import asyncio
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from tempfile import TemporaryDirectory
from time import monotonic, sleep

from orchestrator.plan.placeholders import takes_trace
from orchestrator.settings import Settings
from orchestrator.spec import CallSpec, Spec, TextSpec
from orchestrator.store.db.database import Database, open_database
from orchestrator.store.evidence import traces
from orchestrator.store.evidence.conversations import Conversation
from orchestrator.store.queue.pacing import gap_s
from scenarios.record.recording import Recording
from scenarios.record.trace import TraceEvent
from scenarios.record.turns import DoorTurn
from scenarios.text_door import through_door
from scenarios.timeline.audio_format import Finding
from workers.check.diagnosis import Diagnosis, diagnose
from workers.context import rules_of
from workers.dialogue.interpreter import Interpreter
from workers.dialogue.recogniser import LiveRecogniser
from workers.jobs.orders import dial_order, fit_to_keep, new_trace_url
from workers.realtime.messages import Failed, Finished, Interpret
from workers.realtime.process import CallProcess
from workers.recognition import recognise
from workers.render.stems import Studio
from workers.text.call import place_text
from workers.text.endpoint import Endpoints
from workers.traces.receiver import Receiver
from workers.traces.spans.placing import wait_for_root, with_spans
from workers.traces.trust import doubt_about, with_trace

# One text call for `talkover check`.


def probe_text(spec: TextSpec) -> Diagnosis:
    async def place() -> Conversation | Failed:
        async with Endpoints() as endpoints:
            return await place_text(endpoints, spec, id_="check", call_id="check")

    ended = asyncio.run(place())
    if isinstance(ended, Failed):
        return Diagnosis({"reachable": Finding(False, ended.reason)})
    walk = through_door(spec.script, ended.turns)
    moves = [*walk.past[1:], *filter(None, [walk.move])]
    conversation = [DoorTurn(each.heard, each.kind, each.text) for each in moves]
    if walk.move:
        why = f"the caller never got in: {walk.move.why or 'the agent went on asking'}"
        findings = {"reachable": Finding(True, "it took the call"), "door": Finding(False, why)}
        return Diagnosis(
            findings, conversation=conversation, unanswered=[*filter(None, [walk.move.question])]
        )
    return Diagnosis(_text_findings(replace(ended, turns=tuple(walk.turns))), conversation=conversation)


def _text_findings(ended: Conversation) -> dict[str, Finding]:
    findings = {"reachable": Finding(True, "it took the call")}
    if ended.failure:
        fix = ". Fix: see docs/reference/text.md for the formats" if ended.failure_kind else ""
        return findings | {"replies": Finding(False, ended.failure + fix)}
    names = dict.fromkeys(call.name for turn in ended.turns for call in turn.tool_calls)
    tools = Finding(True, f"it called {', '.join(names)}") if names else Finding(None, "it reported no call")
    return findings | {"replies": Finding(True, repr((ended.turns[0].reply or "")[:100])), "tools": tools}


_START_S, _POLL_S = 60, 0.1

_Placed = list[tuple[CallSpec, Finished | Failed]]


@dataclass(frozen=True)
class Probe:
    route: str
    diagnosis: Diagnosis
    recordings: Sequence[Recording] = ()

    @property
    def tried(self) -> bool:
        """Whether a call got far enough to show if the agent answers."""
        findings = self.diagnosis.findings
        answers = findings.get("hears") or findings.get("replies")
        return answers is not None and answers.fits is not None


@dataclass(frozen=True)
class _Intake:
    db: Database
    base_url: str


def probe_routes(
    checks: Mapping[str, Sequence[Spec]],
    cap: int,
    studio: Studio,
    settings: Settings,
    calls_per_s: float | None = None,
) -> Iterator[Probe]:
    """Nothing is judged until every audio call has ended, since that work could make a live one late."""
    spoken = [spec for specs in checks.values() for spec in specs if isinstance(spec, CallSpec)]
    with ExitStack() as stack:
        intake = None
        if any(takes_trace(spec.route) for spec in spoken):
            folder = stack.enter_context(TemporaryDirectory())
            db = stack.enter_context(closing(open_database(f"sqlite:///{folder}/trace.db")))
            intake = _Intake(db, stack.enter_context(closing(Receiver(db, settings))).base_url())
        with Interpreter(
            studio, LiveRecogniser(settings.cache_dir), intake.db if intake else None
        ) as interpreter:
            placed = _place(spoken, cap, gap_s(calls_per_s), studio, intake, interpreter) if spoken else {}
        if intake:
            sleep(traces.GRACE_S)
        for route, (first, *_) in checks.items():
            if isinstance(first, TextSpec):
                sleep(gap_s(calls_per_s))
                yield Probe(route, probe_text(first))
            else:
                yield _probe(route, placed[route], intake, settings)


def _place(
    specs: Sequence[CallSpec],
    cap: int,
    apart_s: float,
    studio: Studio,
    intake: _Intake | None,
    interpreter: Interpreter,
) -> dict[str, _Placed]:
    """By route, in the order given. A route that fails one call is not dialled again."""
    by_id = {f"check-{number}-{monotonic():.0f}": spec for number, spec in enumerate(specs)}
    for spec in specs:
        studio.render(spec)
        interpreter.prepare(spec)
    waiting, live, failed, next_s = deque(by_id), 0, set[str](), 0.0
    reports: dict[str, Finished | Failed] = {}
    with CallProcess() as process:
        # Calls that were sent while it starts would be dialled together.
        process.is_ready(_START_S)
        while waiting or live:
            if waiting and live < cap and monotonic() >= next_s:
                spec = by_id[id_ := waiting.popleft()]
                if spec.route.name not in failed:
                    url = ""
                    if intake and takes_trace(spec.route):
                        url = new_trace_url(intake.db, intake.base_url, spec, id_=id_, run_id=id_)
                    process.send(dial_order(spec, studio, id_=id_, call_id=id_, until_s=inf, trace_url=url))
                    live, next_s = live + 1, monotonic() + apart_s
            elif isinstance(report := process.receive(_POLL_S), Interpret):
                interpreter.take(report, by_id[report.id], process.send)
            elif isinstance(report, Finished | Failed):
                reports[report.id], live = report, live - 1
                if isinstance(report, Failed):
                    failed.add(by_id[report.id].route.name)
    placed: dict[str, _Placed] = {}
    for id_, spec in by_id.items():
        if id_ in reports:
            kept = fit_to_keep(reports[id_], spec)
            assert isinstance(kept, Finished | Failed)
            placed.setdefault(spec.route.name, []).append((spec, kept))
    return placed


def _probe(route: str, placed: _Placed, intake: _Intake | None, settings: Settings) -> Probe:
    calls, of_traces = [], []
    for spec, report in placed:
        if isinstance(report, Failed):
            return Probe(route, Diagnosis({"reachable": Finding(False, report.reason)}))
        if intake and takes_trace(spec.route):
            recording, finding = _with_posted(report, spec, intake)
        else:
            recording, finding = report.recording, _in_band_finding(report.recording.trace)
        calls.append((spec.script, recording))
        of_traces.append(finding)
    found = diagnose(
        calls,
        rules_of(spec),
        spec.route,
        partial(recognise, kept={}, cache_dir=settings.cache_dir, language=spec.script.language),
    )
    trace = next((each for each in of_traces if each.fits is False), of_traces[-1])
    return Probe(
        route, replace(found, findings=found.findings | {"trace": trace}), [each for _, each in calls]
    )


def _with_posted(finished: Finished, spec: CallSpec, intake: _Intake) -> tuple[Recording, Finding]:
    db, id_, audible_dbfs = intake.db, finished.id, spec.limits.audible_dbfs
    if finished.start_s is not None:
        traces.note_stream_start(db, id_, finished.start_s)
    wait_for_root(db, id_)
    with db.read() as connection:
        posted = traces.read_trace(connection, id_)
    doubt = doubt_about(posted, finished.recording, audible_dbfs)
    traced, span_doubt = with_spans(db, id_, with_trace(finished.recording, posted, doubt), audible_dbfs)
    with db.read() as connection:
        posted = traces.read_trace(connection, id_)
    return traced, _trace_finding(posted, doubt or span_doubt, intake.base_url)


def _trace_finding(posted: traces.PostedTrace, doubt: str | None, base: str) -> Finding:
    if doubt:
        return Finding(False, f"a run would set it aside, as {doubt}")
    if not posted.everything:
        fix = (
            "have the agent post to the URL that it is given; "
            f"if it cannot reach {base}, see docs/reference/trace.md"
        )
        return Finding(False, f"no event of a known type came. Fix: {fix}")
    timing = " (timed by arrival)" if posted.timed_by_arrival else ""
    return Finding(True, f"events came: {_counted(posted.everything)}{timing}")


def _in_band_finding(events: Sequence[TraceEvent]) -> Finding:
    if events:
        return Finding(True, f"events came in-band: {_counted(events)}")
    return Finding(None, "none asked for. Checks on what it heard need {trace_url}")


def _counted(events: Sequence[TraceEvent]) -> str:
    return ", ".join(f"{count} {kind}" for kind, count in Counter(event.type for event in events).items())
