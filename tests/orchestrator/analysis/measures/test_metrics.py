import io
from dataclasses import replace

import pytest
from rich.console import Console
from scipy.stats import binomtest
from sqlalchemy import update

from api.views.terminal import print_summary
from orchestrator.analysis.estimates import Latency
from orchestrator.analysis.summary.figures import summarise_run
from orchestrator.store.schema.tables import calls
from scenarios.verdict import FailureKind, Outcome, Verdict
from tests.support.stored import ERROR, PASS, scored_run


def passed(check, value=None):
    return Verdict(check, Outcome.PASS, "", 0, 1, value)


def failed(check, kind):
    return Verdict(check, Outcome.FAIL, "", 0, 1, None, FailureKind(kind))


def having(*verdicts, **measures):
    return replace(PASS, verdicts=verdicts, **measures)


def printed(db, run_id):
    print_summary(db, run_id, Console(file=(text := io.StringIO()), width=80))
    return text.getvalue()


def test_each_rate_counts_only_the_moments_that_tried_it(db):
    unclear = Verdict("stop", Outcome.INCONCLUSIVE, "", 0, 1)
    results = [
        having(passed("stop", 300), failed("stop", "stopped-late"), failed("stop", "did-not-stop"), unclear),
        having(passed("stop"), failed("stop", "stopped-wrongly"), passed("completes")),
        having(passed("ignores", 0), passed("ignores", 1), failed("ignores", "stopped-for-noise")),
        having(failed("patience", "made-caller-repeat"), passed("history"), recovery_quality=1),
        having(passed("waits"), failed("waits", "cut-off-caller"), recovery_quality=0.5),
        having(passed("waits"), failed("history", "history-wrong")),
        replace(ERROR, verdicts=(failed("stop", "did-not-stop"), failed("waits", "cut-off-caller"))),
    ]

    summary = summarise_run(db, scored_run(db, results))

    rates = summary.metrics.rates | {"cut_offs": summary.overall.cut_offs}
    assert {name: (rate.count, rate.of) for name, rate in rates.items()} == {
        "false_stops": (2, 6),
        "allowed_stops": (1, 3),
        "missed_stops": (1, 3),
        "stutters": (1, 1),
        "said_so_far_hits": (1, 2),
        "interrupted_calls": (2, 6),
        "recovery_quality": (1.5, 2),
        "cut_offs": (1, 2),
    }
    assert rates["false_stops"].interval == pytest.approx(binomtest(2, 6).proportion_ci(method="wilson"))
    assert summary.metrics.interruptions_per_call == 5 / 6


def test_recovery_and_the_parts_of_a_stop_have_percentiles_and_a_count(db):
    parts = {"detection": 10, "signalling": 2, "flush": 1}
    results = [
        having(*(passed(f"stop-{name}", n * ms) for name, ms in parts.items()), recovery_ms=100 * n)
        for n in range(1, 21)
    ]
    run_id = scored_run(db, results)

    summary = summarise_run(db, run_id)

    assert summary.overall.recovery_ms == Latency(20, 1000, 1900)
    assert summary.metrics.stop_parts_ms == {
        name: Latency(20, 10 * ms, 19 * ms) for name, ms in parts.items()
    }
    assert "stop signalling: 20 / 38 ms (p50 / p95 of 20)" in printed(db, run_id)


def test_the_terminal_shows_only_what_the_run_measured(db):
    assert "Measures" not in printed(db, scored_run(db, [PASS]))

    text = printed(db, scored_run(db, [having(passed("waits"))]))

    assert "cut-offs: 0% of 1" in text
    assert "false stops" not in text


def test_text_calls_do_not_thin_out_the_interruptions_per_call(db):
    run_id = scored_run(db, [having(passed("stop", 300)), PASS])
    with db.write() as connection:
        connection.execute(
            update(calls).where(calls.c.id == f"{run_id}-2").values(kind="text", perturbation="clean")
        )

    assert summarise_run(db, run_id).metrics.interruptions_per_call == 1
