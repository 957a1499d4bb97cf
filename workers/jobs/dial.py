"""The dial job: claims calls under a lease as slots come free, and places them in a call process."""

import logging
import os
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from time import monotonic, sleep

from orchestrator.errors import InputError
from orchestrator.plan.placeholders import takes_trace
from orchestrator.service.hosts import require_model_allowed, require_route_allowed
from orchestrator.service.trace_urls import service_base
from orchestrator.spec import CallSpec
from orchestrator.store import queue
from orchestrator.store.db.database import OUTAGES
from workers.context import JobContext
from workers.dialogue.interpreter import Interpreter
from workers.dialogue.recogniser import LiveRecogniser
from workers.jobs.admission import Admission, Listening, cost_of, usage_of
from workers.jobs.orders import dial_order, new_trace_url
from workers.jobs.reports import Reports
from workers.leases import Leases
from workers.priority import background, promptly
from workers.realtime.messages import Connected, Dropped, Failed, Interpret, Report
from workers.realtime.process import CallProcess, CallProcessDied
from workers.text.dialler import dial_texts
from workers.traces.attempts import expect_spans

POLL_S = 0.05
BACK_OFF_S = 0.5
PREPARERS = 4

log = logging.getLogger(__name__)


def dial(
    context: JobContext,
    draining: threading.Event,
    *,
    run_id: str | None = None,
    until_idle: bool = False,
    trace_base: Callable[[], str] | None = None,
) -> None:
    """Dials one run, or the service's if `run_id` is None.

    Returns when it holds no call and `draining` is set or, with `until_idle`, no run is active.
    `trace_base` gives the URL of what takes traces, if that is not the service.
    """
    trace_base = trace_base or partial(service_base, context.settings)
    leases = Leases[CallSpec](context.db, context.settings.lease_s)
    with (
        _texts_beside(context, draining, run_id),
        leases.heartbeat(),
        Reports(context, leases, draining) as reports,
        background(PREPARERS, "preparer") as preparers,
        Interpreter(context.studio, LiveRecogniser(context.settings.cache_dir), context.db) as interpreter,
    ):
        _Dialler(
            context, leases, reports, preparers, interpreter, draining, run_id, until_idle, trace_base
        ).run()


def _cost(spec: CallSpec) -> float:
    return cost_of(spec.conditions, spec.route.wire_codec)


def worker_name() -> str:
    return f"{socket.gethostname()}-{os.getpid()}"


@contextmanager
def _texts_beside(context: JobContext, draining: threading.Event, run_id: str | None) -> Iterator[None]:
    """Text calls need no call process, and come too fast to be paced as audio calls are."""
    ended = threading.Event()
    with ThreadPoolExecutor(1, "texts") as thread:
        texts = thread.submit(
            dial_texts, context, lambda: draining.is_set() or ended.is_set(), worker_name(), run_id
        )
        try:
            yield
        finally:
            ended.set()
    texts.result()


class _Dialler:
    def __init__(
        self,
        context: JobContext,
        leases: Leases[CallSpec],
        reports: Reports,
        preparers: ThreadPoolExecutor,
        interpreter: Interpreter,
        draining: threading.Event,
        run_id: str | None,
        until_idle: bool,
        trace_base: Callable[[], str],
    ) -> None:
        self._name = worker_name()
        self._context, self._leases, self._reports, self._preparers = context, leases, reports, preparers
        self._draining, self._run_id, self._until_idle = draining, run_id, until_idle
        self._trace_base, self._interpreter = trace_base, interpreter
        self._listening = Listening()
        self._idle = False
        self._next_claim_s = 0.0
        self._admission = Admission()

    def run(self) -> None:
        while self._working:
            try:
                with CallProcess() as process:
                    self._leases.use(process)
                    while self._working:
                        self._turn(process)
            except CallProcessDied:
                log.error("the call process died; starting another")
                for attempt_id in self._leases.use(None):
                    self._reports.store(Failed(attempt_id, "talkover's call process died"))
                self._admission = Admission()
                sleep(BACK_OFF_S)

    @property
    def _working(self) -> bool:
        return len(self._leases) > 0 or not (self._idle or self._draining.is_set())

    def _turn(self, process: CallProcess) -> None:
        if report := process.receive(min(max(self._next_claim_s - monotonic(), 0), POLL_S)):
            self._take(report, process)
        if monotonic() < self._next_claim_s:
            return
        self._next_claim_s = monotonic() + POLL_S
        # Calls claimed while the process starts would all be dialled together, or outwait their leases.
        if self._draining.is_set() or not process.is_ready(0):
            return
        try:
            self._admission.observe(usage_of(process.pid))
            while process.lags:
                self._admission.lagged(process.lags.popleft().lateness_ms)
            self._claim()
        except Exception as error:
            # Whatever stops new calls is no reason to hang up on the live ones.
            cause = getattr(error, "orig", error)
            log.warning("calls cannot be claimed: %r", cause, exc_info=not isinstance(error, OUTAGES))
            self._next_claim_s = monotonic() + BACK_OFF_S

    def _take(self, report: Report, process: CallProcess) -> None:
        if isinstance(report, Interpret):
            self._interpreter.take(report, self._leases.claim_of(report.id).spec, process.send)
            return
        if isinstance(report, Connected):
            self._admission.connected(report.id, _cost(self._leases.claim_of(report.id).spec))
        else:
            self._admission.hung_up(report.id)
            self._leases.hung_up(report.id)
        self._reports.store(report)

    def _claim(self) -> None:
        db, settings = self._context.db, self._context.settings
        specs = [claim.spec for claim in self._leases.claims()]
        held = [_cost(spec) for spec in specs]
        slots = min(self._admission.slots(held, POLL_S), settings.calls_per_worker - len(held))
        if listeners := sum(spec.script.door is not None for spec in specs):
            busy_s = self._interpreter.recogniser.busy_s
            slots = min(slots, self._listening.slots(listeners, busy_s, monotonic()))
        if slots <= 0:
            return
        asked_s = monotonic()
        claims = queue.claim(
            db, worker=self._name, slots=slots, lease_s=settings.lease_s, run_id=self._run_id
        )
        self._leases.hold(claims, asked_s)
        for place, claim in enumerate(claims):
            self._preparers.submit(self._prepare, claim, asked_s + POLL_S * place / len(claims))
        self._idle = self._until_idle and len(self._leases) == 0 and not queue.has_active_runs(db)

    def _prepare(self, claim: queue.Claim[CallSpec], start_s: float) -> None:
        """Slow when stems must be fetched, or rendered again."""
        sleep(max(start_s - monotonic(), 0))  # Calls that started together would make live ones late.
        id_ = claim.attempt_id
        try:
            if self._run_id is None:
                require_route_allowed(claim.spec.route, self._context.settings)
                require_model_allowed(claim.spec.script.door, self._context.settings)
            self._interpreter.prepare(claim.spec)
            studio, url = self._context.studio, self._trace_url(claim)
            order = dial_order(
                claim.spec,
                studio,
                id_=id_,
                call_id=claim.call_id,
                until_s=0,
                trace_url=url,
                guarded=self._run_id is None,
                profile=claim.profile,
            )
        except OUTAGES:
            self._reports.store(Dropped(id_))
        except InputError as error:
            self._reports.refuse(id_, str(error))
        except Exception as error:
            log.exception("preparing attempt %s broke", id_)
            self._reports.store(Failed(id_, f"talkover broke while preparing the call: {error!r}"))
        else:
            if self._leases.dial(order):
                log.info("dialling", extra={"run_id": claim.run_id, "attempt_id": id_})
            else:
                self._reports.store(Dropped(id_))

    def _trace_url(self, claim: queue.Claim[CallSpec]) -> str:
        if not takes_trace(claim.spec.route):
            promptly(expect_spans, self._context, claim, None if self._run_id is None else self._trace_base)
            return ""
        db, base = self._context.db, self._trace_base()
        return promptly(new_trace_url, db, base, claim.spec, id_=claim.attempt_id, run_id=claim.run_id)
