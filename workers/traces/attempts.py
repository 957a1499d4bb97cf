"""What an attempt's trace needs from the worker that dials it."""

from collections.abc import Callable

from orchestrator.plan import placeholders
from orchestrator.spec import CallSpec, Route
from orchestrator.store.db.database import Database
from orchestrator.store.evidence import spans, traces
from orchestrator.store.queue import Claim
from workers.context import JobContext


def expect_spans(context: JobContext, claim: Claim[CallSpec], listen: Callable[[], object] | None) -> None:
    """For a route with no trace URL, whose agent may name the call by its id. `listen` is a local run's."""
    if not _gives_call_id(claim.spec.route):
        return
    # No exporter could know a port that was picked at random.
    if listen and not context.settings.trace_listen.endswith(":0"):
        listen()
    traces.open_trace(context.db, claim.attempt_id, claim.run_id, max_call_s=claim.spec.limits.max_call_s)


def end_trace(db: Database, claim: Claim[CallSpec], start_s: float | None) -> float:
    """Notes when the stream began, on this machine's monotonic clock. Returns how long scoring is to wait."""
    posts = placeholders.takes_trace(claim.spec.route)
    if not posts and not _gives_call_id(claim.spec.route):
        return 0
    if start_s is not None:
        traces.note_stream_start(db, claim.attempt_id, start_s)
    if posts:
        return traces.grace_s(db, claim.attempt_id)
    return spans.ROOT_WAIT_S if spans.awaits_root(db, claim.attempt_id) else 0


def _gives_call_id(route: Route) -> bool:
    return "call_id" in placeholders.names(route.model_dump_json())
