import io
import json

import numpy as np
import pytest
from rich.console import Console

from api.views.terminal import print_summary
from orchestrator.analysis.report.as_json import write_json
from orchestrator.analysis.summary.latency import growth_ms_per_turn
from scenarios.verdict import Outcome, Scoring, Verdict
from tests.support.pages import text_of
from tests.support.rest import client_on
from tests.support.specs import make_route, make_spec
from tests.support.stored import scored_run


def numbered(latencies_ms):
    return [list(enumerate(call, 1)) for call in latencies_ms.tolist()]


@pytest.mark.parametrize(("calls", "turns"), [(1, 12), (4, 3), (8, 5), (60, 3)])
def test_random_latency_is_not_flagged_however_skewed_and_however_calls_differ(calls, turns):
    rng = np.random.default_rng(1)
    runs = (rng.lognormal(6.5, 0.8, (calls, turns)) + rng.uniform(0, 2000, (calls, 1)) for _ in range(1000))

    assert sum(growth_ms_per_turn(numbered(run)) is not None for run in runs) <= 3


@pytest.mark.parametrize(
    "by_turn_ms", [(600, 600, 2600), (600, 2600, 2600), (600, 610, 620), (900, 700, 500)]
)
def test_one_slow_turn_a_tiny_rise_and_a_fall_are_no_growth(by_turn_ms):
    latencies_ms = np.random.default_rng(2).normal(by_turn_ms, 3, (40, 3))

    assert growth_ms_per_turn(numbered(latencies_ms)) is None


def test_growth_is_found_under_noise_and_measured():
    latencies_ms = np.random.default_rng(3).normal(700 + 300 * np.arange(5), 200, (8, 5))

    assert growth_ms_per_turn(numbered(latencies_ms)) == pytest.approx(300, abs=70)


def test_a_run_reports_the_route_on_which_latency_grows(db, tmp_path):
    def call(route, *latencies_ms, outcome=Outcome.PASS):
        found = (
            Verdict("replies", Outcome.PASS, "", 9000 * n, 9000 * n + ms, ms)
            for n, ms in enumerate(latencies_ms)
        )
        return make_spec(route=make_route(route)), Scoring(outcome, "", tuple(found))

    growing, steady = call("phone", 500, 800, 1100, 1400), call("web", 500, 520, 490, 510)
    spoilt, short = call("web", 500, 900, 1300, 1700, outcome=Outcome.ERROR), call("phone", 5000, 100)
    run_id = scored_run(db, [growing, steady, spoilt, spoilt, short] * 6)

    write_json(db, run_id, report := io.BytesIO())
    print_summary(db, run_id, Console(file=(printed := io.StringIO()), width=300))
    with client_on(db, tmp_path) as site:
        page = text_of(site.get(f"/runs/{run_id}"))

    assert json.loads(report.getvalue())["summary"]["latency_growth"] == [
        {
            "route": "phone",
            "agent_version": None,
            "ms_per_turn": 300,
            "first_ms": 500,
            "last_ms": 1400,
            "calls": 6,
        }
    ]
    for shown in (printed.getvalue(), page):
        assert "phone: each reply comes about 300 ms later than the one before, from 500 ms" in shown
