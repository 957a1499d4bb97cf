"""Names the conditions under which each kind of failure happens."""

from orchestrator.analysis.causes.explanation import explain, is_too_rare, unexplained
from orchestrator.analysis.causes.model import Alternative, Cause, Explanation, KindFinding, Range, Scope

__all__ = [
    "Alternative",
    "Cause",
    "Explanation",
    "KindFinding",
    "Range",
    "Scope",
    "explain",
    "is_too_rare",
    "unexplained",
]
