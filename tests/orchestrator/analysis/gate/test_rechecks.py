import math
import random
from dataclasses import replace
from itertools import accumulate, product

import pytest
from sqlalchemy import update

from orchestrator.analysis.causes import Scope, explain
from orchestrator.analysis.compare.comparison import compare
from orchestrator.analysis.compare.regression import log_evidence
from orchestrator.analysis.gate.rechecks import recheck
from orchestrator.analysis.gate.rules import judge_run
from orchestrator.analysis.sides import Side
from orchestrator.analysis.summary.figures import summarise_run
from orchestrator.spec import GateRules
from orchestrator.store import queue
from orchestrator.store.calls.runs import cancel_run, progress
from orchestrator.store.queue.rechecks import recheck_or_finish
from orchestrator.store.schema.tables import runs
from personas.model import Persona
from scenarios.verdict import FailureKind, Outcome, Scoring, Verdict
from tests.support.simulated import answer_rechecks, write_run
from tests.support.specs import make_spec
from tests.support.stored import FAIL, PASS, complete, rows, scored_run, take
from tests.support.trials import GateCase, gate_trial
from workers.housekeeping.loop import recheck_runs

BROKEN = {"persona": "a", "preset": "p"}


def calls(failing, repeats=4, **more):
    """36 cells, of which one fails its first calls."""
    cells = [{"persona": persona, "preset": preset} for persona, preset in product("abcdef", "pqrstu")]
    return [
        cell | more | {"failure_kind": "hung-up" if cell == BROKEN and n < failing else None}
        for cell in cells
        for n in range(repeats)
    ]


def against(db, old, new, **rules):
    baseline = write_run(db, old)
    return write_run(db, new, gate=GateRules(baseline=baseline, **rules), baseline_id=baseline)


def rechecks(db, columns="persona, preset"):
    return rows(db, f"SELECT {columns} FROM all_calls WHERE purpose = 'recheck'")


def test_a_cell_that_keeps_failing_is_a_regression_and_no_figure_of_the_run_changes(db):
    run_id = against(db, calls(0), calls(4))

    def figures():
        with db.read() as connection:
            later = compare(connection, Side(run_id), Side(next_run))
            return summarise_run(db, run_id).overall, explain(connection, Scope(run_id)), later

    next_run = write_run(db, calls(4))
    before, doubtful = figures(), judge_run(db, run_id)
    placed = answer_rechecks(db, run_id, lambda _: True)

    gate = judge_run(db, run_id)
    assert (doubtful.status, gate.status) == ("undecided", "failed")
    assert f"from 0 of 4 (0%) to {placed} of {placed} (100%) when rechecked" in gate.reasons[0]
    assert gate.reasons[-1] == f"Doubtful cells were rechecked with {placed} more calls, of at most 21."
    assert rechecks(db) == [("a", "p")] * placed
    seeds = rows(db, f"SELECT DISTINCT seed FROM all_calls WHERE run_id = '{run_id}'")
    assert len(seeds) == 144 + placed
    assert figures() == before


def test_a_cell_that_only_had_bad_luck_is_cleared_cheaply(lite_db):
    run_id = against(lite_db, calls(0), calls(4))

    assert answer_rechecks(lite_db, run_id, lambda _: False) == 3
    assert judge_run(lite_db, run_id).status == "passed"


def test_two_versions_are_rechecked_alike_so_an_outage_then_is_no_regression(lite_db):
    both = calls(0, agent_version="1", route="old") + calls(4, agent_version="2", route="new")
    run_id = write_run(lite_db, both, gate=GateRules(baseline="version:1"))

    placed = answer_rechecks(lite_db, run_id, lambda _: True)

    assert sorted(rechecks(lite_db, "route")) == [("new",)] * (placed // 2) + [("old",)] * (placed // 2)
    assert 0 < placed <= 43
    assert judge_run(lite_db, run_id).status == "undecided"


@pytest.mark.parametrize(
    ("old", "new", "rules"),
    [
        (calls(0), calls(4), {"recheck_share": 0.03}),
        (calls(0), calls(4), {"min_pass_rate": 1}),
        (calls(4), calls(4), {}),
        (calls(0, snr_db=30, seed=1), calls(4, snr_db=3, seed=2), {}),
    ],
    ids=["too small a budget", "failed already", "broken before", "other drawn values"],
)
def test_no_call_is_added_where_it_could_settle_nothing(lite_db, old, new, rules):
    assert answer_rechecks(lite_db, against(lite_db, old, new, **rules), lambda _: True) == 0


def test_a_voice_that_is_drawn_anew_is_rechecked_only_if_both_runs_drew_alike(lite_db):
    persona = Persona(name="a", augment=[{"PitchShift": {}}])

    def run(result, first_seed, **plan):
        specs = [make_spec(persona=persona, repeat=n, seed=first_seed + n) for n in range(3)]
        return scored_run(lite_db, [(spec, result) for spec in specs] + [(make_spec(), PASS)] * 20, **plan)

    baseline = run(PASS, 0)
    rules = GateRules(baseline=baseline, min_pass_rate=0, recheck_share=1)

    assert [recheck(lite_db, run(FAIL, seed, gate=rules, baseline_id=baseline)) for seed in (0, 9)] == [
        True,
        False,
    ]


def held_run(db):
    """Through the real queue, up to the end of its test calls."""
    specs = [make_spec(persona=Persona(name=name), repeat=n) for name in "abcd" for n in range(4)]
    baseline = scored_run(db, [(spec, PASS) for spec in specs])
    rules = GateRules(baseline=baseline, min_pass_rate=0, recheck_share=1)
    results = [(spec, FAIL if spec.persona.name == "a" else PASS) for spec in specs]
    return scored_run(db, results, gate=rules, baseline_id=baseline)


def dial_round(db, run_id, scoring):
    queue.mark_rendered(db, queue.pending_renders(db, limit=100, run_id=run_id))
    for claim in take(db, run_id=run_id):
        assert judge_run(db, run_id).status == "pending"
        complete(db, claim, scoring)


def test_a_run_stays_pending_until_its_gate_is_done_and_two_servers_add_one_round(db):
    run_id = held_run(db)
    assert judge_run(db, run_id).status == "pending"
    assert progress(db, run_id).waiting_for == "the gate to recheck its doubtful cells"

    assert recheck(db, run_id)
    assert not recheck(db, run_id)
    dial_round(db, run_id, PASS)
    recheck_or_finish(db, run_id, [(f"{run_id}-1", 5)], after=0)
    assert judge_run(db, run_id).status == "pending"
    assert not recheck(db, run_id)

    now = progress(db, run_id)
    assert (now.total, now.done, now.outcomes[Outcome.FAIL], now.unfinished) == (16, 16, 4, 0)
    assert (len(rechecks(db)), judge_run(db, run_id).status) == (3, "passed")


def test_a_run_that_is_cancelled_while_it_awaits_its_gate_ends(lite_db):
    cancel_run(lite_db, run_id := held_run(lite_db))

    assert not recheck(lite_db, run_id)
    assert (progress(lite_db, run_id).unfinished, judge_run(lite_db, run_id).status) == (0, "undecided")


def test_a_run_whose_gate_breaks_ends_and_holds_up_no_other(lite_db):
    broken, sound = held_run(lite_db), held_run(lite_db)
    with lite_db.write() as connection:
        connection.execute(update(runs).where(runs.c.id == broken).values(gate={"baseline": "version:none"}))
    woken = []

    recheck_runs(lite_db, lambda: woken.append(True))

    assert (progress(lite_db, broken).unfinished, progress(lite_db, sound).unfinished, woken) == (
        0,
        3,
        [True],
    )


def test_an_unsafe_action_in_a_recheck_fails_the_gate(lite_db):
    kind, run_id = FailureKind.FORBIDDEN_TOOL, held_run(lite_db)
    unsafe = Scoring(Outcome.FAIL, "", (Verdict("forbidden", Outcome.FAIL, "", 0, 1, None, kind),), kind)

    while recheck(lite_db, run_id):
        dial_round(lite_db, run_id, unsafe)

    assert len(rechecks(lite_db)) == 3
    assert f"The recheck {run_id}-17 failed as forbidden-tool" in judge_run(lite_db, run_id).reasons[0]


@pytest.mark.parametrize("rate", [0.3, 0.7, 0.95])
def test_evidence_against_an_unchanged_cell_seldom_reaches_its_bar_however_often_it_is_looked_at(rate):
    rng, alarms = random.Random(1), 0
    for _ in range(500):
        old, new = (
            sum(rng.random() < rate for _ in range(5)),
            accumulate(rng.random() < rate for _ in range(60)),
        )
        alarms += any(log_evidence((old, n), (5, of)) >= math.log(1 / 0.1) for of, n in enumerate(new, 1))

    assert alarms <= 0.1 * 500


def test_one_broken_cell_among_a_hundred_is_caught_within_the_budget(lite_db):
    case = GateCase(regression="cell")

    trials = [gate_trial(lite_db, replace(case, stored=seed % 2 == 1), seed) for seed in range(8)]

    # With no rechecks it is under half. A cell whose stored baseline failed most of its calls is missed.
    assert [status for status, _ in trials].count("failed") >= 7
    assert 0 < max(extra for _, extra in trials) <= 0.15
