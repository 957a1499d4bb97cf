"""Checks on words, which read the agent's trace."""

from scenarios.checks.traced.heard import check_heard
from scenarios.checks.traced.history import check_history
from scenarios.checks.traced.latency import measure_reply_parts, measure_stop_parts, stop_parts
from scenarios.checks.traced.phantom import check_no_phantom_turn
from scenarios.checks.traced.recovers import check_recovers
from scenarios.checks.traced.settles import check_settles
from scenarios.checks.traced.state import check_state

__all__ = ["TRACED_CHECKS", "stop_parts"]

TRACED_CHECKS = (
    check_heard,
    check_no_phantom_turn,
    check_recovers,
    check_history,
    check_settles,
    check_state,
    measure_stop_parts,
    measure_reply_parts,
)
