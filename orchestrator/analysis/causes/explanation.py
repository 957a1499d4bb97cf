"""Puts the search's results into words."""

from sqlalchemy import Connection

from orchestrator.analysis.causes.model import Explanation, Scope


def explain(connection: Connection, scope: Scope) -> Explanation:
    return Explanation(0, [], [])
