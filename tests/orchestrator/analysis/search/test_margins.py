from dataclasses import replace

import pytest

from orchestrator.analysis.search.margin import MarginSearch, read_margins
from orchestrator.analysis.search.rounds import advance, begin
from orchestrator.errors import InputError
from orchestrator.plan.planner import plan_cells
from orchestrator.plan.probes import opened, probes_of, span_of
from orchestrator.store import queue
from orchestrator.store.calls import runs
from scenarios.verdict import FailureKind
from tests.support.cli import matrix
from tests.support.searches import SELF_INTERRUPTED, play_round, play_search, trips_on_echo
from tests.support.stored import PASS, rows


def probes(factor="echo_loss_db", low=None, high=None, **axes):
    written = matrix("ws://127.0.0.1:1/ws", cap=8, route={"parameters": {"n": "{persona}"}}, **axes)
    written["agent"]["metadata"] = {"model": "x"}
    span = span_of(factor, low, high)
    return probes_of(plan_cells(opened(written, factor, span)), factor, span)


def test_each_cell_is_searched_in_one_run_that_has_no_say_in_results(db):
    search = MarginSearch.of(probes(persona=["calm", "impatient"]), 16)
    found = play_search(db, search, lambda call: trips_on_echo(call) if call.persona.name == "calm" else PASS)
    with db.read() as connection:
        calm, impatient = read_margins(connection, agent="bot")
        assert read_margins(connection, agent="other") == []

    assert calm.result.low <= 31 <= calm.result.high
    assert calm.sentence.startswith("Fails with echo_loss_db below 3")
    assert impatient.sentence == "Never failed in 12 calls with echo_loss_db from 0 to 60."
    assert found["status"] == "finished"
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
def test_silence_may_be_the_fault_of_noise_but_not_of_echo(db, factor, finding):
    silent = replace(SELF_INTERRUPTED, failure_kind=FailureKind.NEVER_SPOKE)
    play_search(db, MarginSearch.of(probes(factor), 8), lambda _: silent)

    with db.read() as connection:
        assert [margin.result.finding for margin in read_margins(connection)] == [finding]


def test_a_cancelled_search_places_no_more_calls(db):
    search = MarginSearch.of(probes(), 30)
    run_id = begin(db, search, local=True)
    play_round(db, run_id, trips_on_echo)
    runs.cancel_run(db, run_id)
    advance(db, run_id, search)

    assert rows(db, "SELECT count(*) FROM all_calls WHERE purpose = 'margin'") == [(4,)]
    assert (runs.get_run(db, run_id).status, runs.progress(db, run_id).unfinished) == ("cancelled", 0)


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
def test_what_cannot_be_searched_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        probes(**options)
