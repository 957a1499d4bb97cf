"""Checks on words, which read the agent's trace."""

from scenarios.checks.traced.latency import measure_stop_parts, stop_parts

__all__ = ["TRACED_CHECKS", "stop_parts"]

TRACED_CHECKS = (measure_stop_parts,)
