"""One attempt on its way into the call process and back."""

from dataclasses import replace

from orchestrator.plan.placeholders import fill_route, secret_names
from orchestrator.service.trace_urls import trace_url
from orchestrator.spec import CallSpec
from orchestrator.store.db.database import Database
from orchestrator.store.evidence.traces import open_trace
from orchestrator.store.schema.columns import without_queries
from scenarios.timeline.profile import Profile
from workers.context import rules_of
from workers.realtime.messages import Dial, Failed, Finished, Report
from workers.render.stems import Studio
from workers.secrets import read_secrets, redact, redact_recording, secrets_sent_on


def new_trace_url(db: Database, base: str, spec: CallSpec, *, id_: str, run_id: str) -> str:
    """It holds the attempt's token: never store or log it."""
    names = secret_names(spec.route)
    return trace_url(base, open_trace(db, id_, run_id, max_call_s=spec.limits.max_call_s, secret_names=names))


def dial_order(
    spec: CallSpec,
    studio: Studio,
    *,
    id_: str,
    call_id: str,
    until_s: float,
    trace_url: str = "",
    guarded: bool = False,
    profile: Profile | None = None,
) -> Dial:
    """Raises InputError if a secret or a voice is missing."""
    secrets = read_secrets(secret_names(spec.route))
    route = fill_route(spec.route, call_id=call_id, secrets=secrets.__getitem__, trace_url=trace_url)
    return Dial(
        id_,
        route,
        # There the dialogue is our own platform's, which asks nothing.
        spec.script.model_copy(update={"door": None}) if route.protocol == "mrcp" else spec.script,
        rules_of(spec),
        studio.render(spec),
        until_s,
        spec.settings,
        guarded,
        frozenset(secrets),
        profile,
    )


def fit_to_keep(report: Report, spec: CallSpec) -> Report:
    """The report with no secret in it, and with the route named in a failure."""
    secrets = secrets_sent_on(spec.route)
    if isinstance(report, Finished):
        return replace(report, recording=redact_recording(report.recording, secrets))
    if isinstance(report, Failed):
        where = f"cannot reach the agent at {spec.route.url}: " if report.unreachable else ""
        return replace(report, reason=without_queries(where + redact(report.reason, secrets)))
    return report
