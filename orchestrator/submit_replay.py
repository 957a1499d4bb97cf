"""A replay that someone other than the service's operator asks for."""

from orchestrator.hosts import require_allowed, require_route_allowed
from orchestrator.plan import placeholders
from orchestrator.plan.problems import Problems, child
from orchestrator.plan.spec import CallSpec, Plan, TextSpec
from orchestrator.settings import Settings
from orchestrator.store.database import Database
from orchestrator.store.replay import plan_replay
from orchestrator.trace_urls import service_base


def plan_served_replay(db: Database, settings: Settings, call_id: str) -> Plan:
    """Raises InputError. The call may come from a local run, or from before the host lists changed."""
    plan = plan_replay(db, call_id)
    *_, spec = plan.calls()
    assert isinstance(spec, CallSpec | TextSpec)
    problems = Problems()
    with problems.gather():
        require_route_allowed(spec.route, settings)
    if isinstance(spec, CallSpec) and spec.persona.endpoint:
        url, secret = spec.persona.endpoint
        with problems.gather():
            require_allowed(url, [secret] if secret else [], settings, field="persona.voice.endpoint")
    if "trace_url" in placeholders.names(spec.route.model_dump_json()):
        with problems.gather():
            service_base(settings, child("agent.routes", spec.route.name))
    problems.raise_any()
    return plan
