"""Takes out of stored reasons what release 0.1.0 let into them. SQL would show it unmasked."""

import json

from sqlalchemy import Connection, Text, column, func, select, table, text, update

from orchestrator.plan.addresses import MASK, written_out
from orchestrator.store.schema.columns import without_queries

_OF_CALL = "run_id = :run_id"
_OF_ATTEMPT = "attempt_id IN (SELECT id FROM attempts WHERE run_id = :run_id)"
_OF_SCORING = f"scoring_id IN (SELECT id FROM scorings WHERE {_OF_ATTEMPT})"
# By name, since this runs on the schema of that release.
_REASONS = (
    ("calls", "reason", _OF_CALL),
    ("attempts", "reason", _OF_CALL),
    ("route_health", "given_up", _OF_CALL),
    ("webhooks", "last_error", _OF_CALL),
    ("traces", "first_problem", _OF_CALL),
    ("schedules", "last_error", "last_run_id = :run_id"),
    ("scorings", "reason", _OF_ATTEMPT),
    ("text_turns", "failure", _OF_ATTEMPT),
    ("verdicts", "reason", _OF_SCORING),
)
_ROUTES = text(
    "SELECT p.run_id, p.body FROM (SELECT DISTINCT run_id, route_part FROM calls) c "
    "JOIN spec_parts p ON p.run_id = c.run_id AND p.number = c.route_part"
)


def clean_reasons(connection: Connection) -> None:
    """Of URLs' queries, and of the credentials that a route wrote out and its agent quoted back."""
    routes = connection.execute(_ROUTES)
    leaked = {(run_id, each) for run_id, body in routes for each in written_out(json.loads(body))}
    for name, field, of_run in _REASONS:
        reasons = table(name, reason := column(field, Text))
        # The longest first, since one may hold another.
        for run_id, credential in sorted(leaked, key=lambda each: -len(each[1])):
            quoting = text(of_run).bindparams(run_id=run_id), reason.contains(credential, autoescape=True)
            masked = {field: func.replace(reason, credential, MASK)}
            connection.execute(update(reasons).where(*quoting).values(masked))
        for found in connection.scalars(select(reason).where(reason.contains("?")).distinct()).all():
            if (clean := without_queries(found)) != found:
                connection.execute(update(reasons).where(reason == found).values({field: clean}))
