"""Each reply's timing, in a run's summary and in its gate."""

from dataclasses import replace

import pytest

from orchestrator.analysis.gate.rules import judge_run
from orchestrator.analysis.summary.figures import summarise_run
from orchestrator.spec import GateRules
from scenarios.verdict import Outcome, Verdict
from tests.support.stored import ERROR, PASS, scored_run


def timed(scoring, values_ms):
    found = (Verdict("endpoint-to-token", Outcome.PASS, "", ms, 2 * ms, ms) for ms in values_ms)
    return replace(scoring, verdicts=tuple(found))


# Replies of 10 to 200 ms in two calls, and one in a call that says nothing about the agent.
CALLS = [timed(PASS, range(10, 60, 10)), timed(PASS, range(60, 210, 10)), timed(ERROR, [9000])]


@pytest.mark.parametrize(
    ("limits", "exit_code", "words"),
    [
        ({"endpoint_to_token_ms": {"p50": 100, "p95": 190}}, 0, ""),
        (
            {"endpoint_to_token_ms": {"p95": 189}},
            1,
            "is 190 ms, above its max_percentile of 189 ms: 2 of 20 replies",
        ),
        ({"endpoint_to_token_ms": {"p99": 500}}, 3, "needs 100 replies that measure it, and had 20."),
        ({"total_silence_ms": {"p50": 500}}, 3, "had 0. Fix: export the agent's spans"),
    ],
)
def test_the_gate_limits_a_percentile_over_replies(db, limits, exit_code, words):
    gate = judge_run(db, scored_run(db, CALLS, gate=GateRules(min_judged=0, max_percentile=limits)))

    assert gate.exit_code == exit_code
    assert words in " ".join(gate.reasons)


def test_the_summary_gives_the_same_percentiles(db):
    parts = summarise_run(db, scored_run(db, CALLS)).metrics.reply_parts_ms

    assert vars(parts["endpoint_to_token"]) == {"count": 20, "p50": 100, "p95": 190}
    assert not parts["token_to_audio"].count
