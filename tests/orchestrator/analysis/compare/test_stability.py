from datetime import timedelta

import numpy as np
import pytest

from orchestrator.analysis.causes import Scope
from orchestrator.analysis.compare.stability import Change, _cell, _Visit, find_stability
from tests.support.simulated import START, write_run


def calls(failed, of, **cell):
    return [cell | {"failure_kind": "stopped-late" if n < failed else None} for n in range(of)]


def nightly(db, *runs):
    return [write_run(db, run, started_at=START + timedelta(days=day)) for day, run in enumerate(runs)]


def stability(db, **scope):
    with db.read() as connection:
        return find_stability(connection, Scope(**scope))


def history(failures, of):
    return _cell({}, [_Visit(str(n), START, {}, failed, of) for n, failed in enumerate(failures)])


def test_cells_are_judged_across_runs_and_listed_worst_first(db):
    run = [
        *calls(0, 5, preset="good"),
        *calls(2, 5, preset="shaky"),
        *calls(5, 5, preset="bad"),
        *calls(0, 1, preset="rare"),
        {"preset": "good", "outcome": "error"},
        {"preset": "good", "purpose": "control", "failure_kind": "no-reply"},
    ]
    *_, last, _ = nightly(db, run, calls(9, 9, preset="good", agent="another"), run, run, run)

    found = stability(db, run_id=last)

    assert [(c.factors["preset"], c.status, c.failures.count, c.failures.of) for c in found.cells] == [
        ("bad", "broken", 15, 15),
        ("shaky", "flaky", 6, 15),
        ("good", "stable", 0, 15),
        ("rare", "too-few-calls", 0, 3),
    ]
    assert (found.runs, set(found.counts.values())) == (3, {1})
    assert [cell.began for cell in found.cells] == [None] * 4
    assert found.cells[1].listen in (f"{last}-6", f"{last}-7")


def test_a_break_is_dated_and_blamed_only_on_what_changed_in_that_run(db):
    old = {"agent_version": "1", "metadata.model": "a", "metadata.region": "eu", "endpointing_ms": 400}
    new = old | {"agent_version": "3", "metadata.model": "b", "endpointing_ms": 200, "settings.vad": True}
    ids = nightly(
        db,
        calls(0, 6, **old),
        calls(0, 6, **old | {"agent_version": "2"}),
        calls(6, 6, **new),
        calls(6, 6, **new | {"metadata.region": "us"}),
    )

    [cell] = stability(db, run_id=ids[-1]).cells

    began = cell.began
    assert (cell.status, cell.failures.of, began.status_before) == ("broken", 12, "stable")
    assert (began.previous_run_id, began.run_id, began.at) == (ids[1], ids[2], START + timedelta(days=2))
    assert began.changes == [
        Change("agent_version", "2", "3"),
        Change("endpointing_ms", 400, 200),
        Change("metadata.model", "a", "b"),
        Change("settings.vad", None, True),
    ]
    [early] = stability(db, agent="clinic-bot", until=START + timedelta(days=2)).cells
    [late] = stability(db, agent="clinic-bot", since=START + timedelta(days=2, seconds=3)).cells
    assert (early.status, late.status, late.failures.of, late.began) == ("stable", "broken", 10, None)


@pytest.mark.parametrize("name", ["endpointing_ms", "settings.window_ms", "echo_loss_db"])
def test_a_swept_value_that_always_fails_is_a_broken_cell_and_not_a_flaky_one(db, name):
    run = calls(10, 10, **{name: 20}) + calls(0, 10, **{name: 40})

    found = stability(db, run_id=write_run(db, run, matrix={"matrix": {name: [20, 40]}}))

    assert [(cell.factors[name], cell.status) for cell in found.cells] == [(20, "broken"), (40, "stable")]


@pytest.mark.parametrize(
    ("failures", "of", "status", "began"),
    [
        ([1], 5, "too-few-calls", None),
        ([3], 3, "too-few-calls", None),
        ([0, 0, 0, 1, 1, 1], 1, "too-few-calls", None),
        ([0, 1, 0, 0, 1, 0, 1], 1, "flaky", None),
        ([0] * 12 + [1] * 4, 1, "broken", "12"),
        ([0, 1, 0, 7, 9, 6], 20, "flaky", "3"),
        ([0, 0, 20, 20, 0], 20, "stable", "4"),
    ],
)
def test_a_status_needs_evidence_and_describes_the_latest_stretch(failures, of, status, began):
    cell = history(failures, of)

    assert (cell.status, cell.began and cell.began.run_id) == (status, began)


@pytest.mark.parametrize(("rate", "of"), [(0.02, 1), (0.02, 20), (0.3, 1), (0.3, 20)])
def test_a_steady_cell_is_seldom_said_to_have_changed(rate, of):
    cells = [history(row, of) for row in np.random.default_rng(1).binomial(of, rate, (1000, 20)).tolist()]

    assert sum(cell.began is not None for cell in cells) <= 10
    assert sum(cell.status == "flaky" for cell in cells) <= (20 if rate < 0.05 else 1000)
