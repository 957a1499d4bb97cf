"""The database as a work queue. A call goes planned, ready, dialling, recorded, done; or is cancelled.

Each function is one transaction and is safe to repeat. A poll given a `run_id` touches no other run, and
one given none touches no local run.
"""

from orchestrator.store.queue.attempts import fail_attempt, finish_attempt, mark_connected, release, renew
from orchestrator.store.queue.claims import Claim, claim
from orchestrator.store.queue.renders import (
    awaits_render,
    fail_call,
    is_local,
    load_spec,
    mark_rendered,
    pending_renders,
)
from orchestrator.store.queue.scores import (
    Attempt,
    Control,
    Learnt,
    ProfileOutdated,
    add_scoring,
    awaits_score,
    keep_profile,
    load_attempt,
    pending_scores,
    profile_sources,
    save_scoring,
)
from orchestrator.store.queue.waiting import has_active_runs

__all__ = [
    "Attempt",
    "Claim",
    "Control",
    "Learnt",
    "ProfileOutdated",
    "add_scoring",
    "awaits_render",
    "awaits_score",
    "claim",
    "fail_attempt",
    "fail_call",
    "finish_attempt",
    "has_active_runs",
    "is_local",
    "keep_profile",
    "load_attempt",
    "load_spec",
    "mark_connected",
    "mark_rendered",
    "pending_renders",
    "pending_scores",
    "profile_sources",
    "release",
    "renew",
    "save_scoring",
]
