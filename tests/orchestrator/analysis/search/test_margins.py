import json
from dataclasses import replace

import pytest

from orchestrator.analysis.search.margin import Rounds, read_margins
from orchestrator.errors import InputError
from orchestrator.plan.probes import load_probes
from orchestrator.store import queue
from orchestrator.store.calls import runs
from scenarios.verdict import FailureKind, Outcome
from tests.support.cli import matrix
from tests.support.stored import PASS, complete, rows, take


def probes(folder, factor="echo_loss_db", low=None, high=None, **axes):
    written = matrix("ws://127.0.0.1:1/ws", cap=8, route={"parameters": {"n": "{persona}"}}, **axes)
    written["agent"]["metadata"] = {"model": "x"}
    (folder / "m.json").write_text(json.dumps(written))
    return load_probes(folder / "m.json", factor, low, high)


def play_round(db, run_id, edges_db, failure=None, factor="echo_loss_db"):
    queue.mark_rendered(db, queue.pending_renders(db, limit=100, run_id=run_id))
    while claims := take(db, run_id=run_id):
        for claim in claims:
            loss_db = getattr(claim.spec.conditions, factor)
            fails = loss_db is not None and loss_db < edges_db[claim.spec.persona.name]
            complete(db, claim, (failure or FAIL) if fails else PASS)


FAIL = replace(PASS, outcome=Outcome.FAIL, failure_kind=FailureKind.SELF_INTERRUPTED)


def test_each_cell_is_searched_in_one_run_that_has_no_say_in_results(db, tmp_path):
    rounds = Rounds(db, probes(tmp_path, persona=["calm", "impatient"]), 16)
    rounds.advance()
    while runs.progress(db, rounds.run_id).unfinished:
        play_round(db, rounds.run_id, {"calm": 31.2, "impatient": -1})
        rounds.advance()
    with db.read() as connection:
        calm, impatient = read_margins(connection, agent="bot")
        assert read_margins(connection, agent="other") == []

    assert calm.result.low <= 31.2 <= calm.result.high
    assert calm.sentence.startswith("Fails with echo_loss_db below 3")
    assert impatient.sentence == "Never failed in 12 calls with echo_loss_db from 0 to 60."
    assert runs.get_run(db, rounds.run_id).status == "finished"
    assert rows(db, "SELECT purpose, count(*) FROM all_calls GROUP BY 1 ORDER BY 1") == [
        ("control", 2),
        ("margin", 28),
    ]
    assert rows(db, "SELECT count(*) FROM call_factors WHERE name = 'metadata.model'") == [(30,)]
    assert rows(db, "SELECT * FROM call_results") == []
    assert len({queue.load_spec(db, probe.call_id).seed for probe in calm.probes}) == 16
    with pytest.raises(InputError):
        runs.find_run(db, "latest")


@pytest.mark.parametrize(("factor", "finding"), [("echo_loss_db", "unjudged"), ("snr_db", "always")])
def test_silence_may_be_the_fault_of_noise_but_not_of_echo(db, tmp_path, factor, finding):
    rounds = Rounds(db, probes(tmp_path, factor), 8)
    for _ in range(2):
        rounds.advance()
        play_round(
            db, rounds.run_id, {"calm": 99}, replace(FAIL, failure_kind=FailureKind.NEVER_SPOKE), factor
        )
    rounds.advance()

    with db.read() as connection:
        assert [margin.result.finding for margin in read_margins(connection)] == [finding]


def test_a_cancelled_search_places_no_more_calls(db, tmp_path):
    rounds = Rounds(db, probes(tmp_path), 30)
    rounds.advance()
    play_round(db, rounds.run_id, {"calm": 30})
    runs.cancel_run(db, rounds.run_id)
    rounds.advance()

    assert (rounds.placed, runs.progress(db, rounds.run_id).unfinished) == (4, 0)
    assert runs.get_run(db, rounds.run_id).status == "cancelled"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"factor": "snr"}, "--vary.*use snr_db"),
        ({"high": 200}, "--max.*80"),
        ({"low": float("nan")}, "--min.*finite"),
        ({"low": 40, "high": 20}, "nothing to search"),
        ({"jitter_ms": list(range(21))}, "21 cells"),
        ({"factor": "snr_db", "noise": "none"}, "turns noise off"),
    ],
)
def test_what_cannot_be_searched_is_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        probes(tmp_path, **options)
