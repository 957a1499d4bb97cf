from dataclasses import replace

import pytest

from orchestrator.analysis.search.isolate import Isolate
from orchestrator.analysis.search.suspects import line_up, stored_matrix
from orchestrator.errors import InputError
from orchestrator.plan.load import load_plan
from orchestrator.plan.mixes import as_yaml
from orchestrator.plan.planner import plan_cells, plan_matrix
from orchestrator.store.calls.runs import create_run
from scenarios.verdict import FailureKind
from tests.support.cli import matrix
from tests.support.searches import SELF_INTERRUPTED, play_round, play_search, trips_on_echo
from tests.support.stored import PASS, rows

URL = "ws://127.0.0.1:1/ws"


def isolated(db, written, agent, later=None):
    run_id = create_run(db, plan_matrix(written))
    play_round(db, run_id, agent)
    with db.read() as connection:
        lineup = line_up(connection, run_id, 1, plan_cells)
        strategy = Isolate.of(lineup, stored_matrix(connection, run_id), plan_cells, 60)
    return play_search(db, strategy, later or agent)


def factors(found):
    return [cause["factors"] for cause in found["causes"]]


def test_echo_is_told_from_its_companions_and_the_matrix_reproduces_it(db, tmp_path):
    written = matrix(URL, preset=["clean", "speakerphone"], name="${bot}")

    found = isolated(db, written, trips_on_echo)

    assert factors(found) == [{"echo_loss_db": [12]}]
    assert set(found["cleared"]) == {"device", "room", "snr_db", "codec"}
    assert found["calls"] == len(found["probes"]) + 2 <= 24
    (cause,) = found["causes"]
    inside, outside = cause["with_cause"]["of"], cause["without_cause"]["of"]
    assert rows(db, cause["sql"]) == [("with", inside, inside), ("without", 0, outside)]
    of_failures = "SELECT DISTINCT preset FROM all_calls WHERE purpose = 'isolate' AND outcome = 'fail'"
    assert rows(db, of_failures) == [("mixed",)]
    assert rows(db, "SELECT count(*) FROM call_results") == [(2,)]
    (tmp_path / "again.yaml").write_text(as_yaml(found["matrix"]))
    *_, call = (plan := load_plan(tmp_path / "again.yaml")).calls()
    assert call.conditions.model_dump(exclude_defaults=True) == {
        "name": "clean",
        "echo_loss_db": 12,
        "echo_delay_ms": 120,
    }
    assert (call.agent.name, plan.gate.max_rate) == ("${bot}", {"self-interrupted": 0})


def test_echo_that_road_noise_masks_is_a_pair_though_no_one_passing_call_shows_both(lite_db):
    def masked(call):
        return PASS if call.conditions.noise else trips_on_echo(call)

    quiet = {"name": "parked", "extends": "car", "noise": "none"}
    found = isolated(lite_db, matrix(URL, preset=["clean", "car", quiet], repeats=2), masked)

    assert factors(found) == [{"snr_db": [None], "echo_loss_db": [20]}]


@pytest.mark.parametrize("culprit", ["persona", "endpointing_ms", "preset"])
def test_what_the_route_sends_follows_each_suspect_even_into_cells_that_were_excluded(lite_db, culprit):
    sent = {"persona": "brisk", "endpointing_ms": "300", "preset": "office"}
    written = matrix(
        URL,
        route={"parameters": {name: f"{{{name}}}" for name in sent}},
        persona=["calm", "brisk"],
        endpointing_ms=[900, 300],
        preset=["clean", "office"],
        exclude=[
            *(
                {"persona": "calm", name: value}
                for name, value in [("endpointing_ms", 300), ("preset", "office")]
            ),
            *(
                {"persona": "brisk", name: value}
                for name, value in [("endpointing_ms", 900), ("preset", "clean")]
            ),
        ],
        repeats=10,
    )

    found = isolated(
        lite_db,
        written,
        lambda call: SELF_INTERRUPTED if call.route.parameters[culprit] == sent[culprit] else PASS,
    )

    assert factors(found) == [{culprit: [300 if culprit == "endpointing_ms" else sent[culprit]]}]


def test_a_cell_that_fails_now_and_then_still_serves_as_the_one_that_passes(lite_db):
    def agent(call):
        return SELF_INTERRUPTED if call.persona.name == "brisk" or call.repeat == 3 else PASS

    assert factors(isolated(lite_db, matrix(URL, persona=["calm", "brisk"], repeats=8), agent)) == [
        {"persona": ["brisk"]}
    ]


def test_where_no_call_passed_a_clean_path_stands_in(lite_db):
    def agent(call):
        return SELF_INTERRUPTED if call.conditions.codec != "none" else PASS

    found = isolated(lite_db, matrix(URL, preset="car"), agent)

    assert (factors(found), found["source"]["passing_call"]) == ([{"codec": ["g711-alaw"]}], None)


def test_suspects_that_no_call_can_have_apart_are_named_together(lite_db):
    near = {"name": "near", "echo_loss_db": 10, "echo_delay_ms": 20, "gain_db": -6}
    written = matrix(URL, preset=[near, {"name": "mobile", "codec": "amr-nb"}])

    found = isolated(lite_db, written, trips_on_echo)

    assert (factors(found), found["cleared"]) == ([{"echo_loss_db": [10], "codec": ["none"]}], ["gain_db"])
    assert "one of them may be enough" in " ".join(found["summary"])


def test_an_outage_does_not_reproduce_and_no_condition_is_blamed_or_cleared(lite_db):
    outcomes = iter([PASS] * 20 + [replace(SELF_INTERRUPTED, failure_kind=FailureKind.HUNG_UP)] * 15)

    found = isolated(
        lite_db, matrix(URL, preset=["clean", "car"], repeats=25), lambda _: next(outcomes, PASS)
    )

    assert (found["finding"], found["causes"], found["cleared"]) == ("not-reproduced", [], [])
    assert found["matrix"] is None
    assert "No call can be given an hour" in " ".join(found["summary"])


def test_an_agent_that_now_fails_where_it_passed_gives_no_finding_and_clears_nothing(lite_db):
    written = matrix(URL, preset=["clean", "speakerphone"])

    found = isolated(lite_db, written, trips_on_echo, later=lambda _: SELF_INTERRUPTED)

    assert (found["finding"], found["is_decided"]) == ("changed", False)
    assert (found["cleared"], found["matrix"]) == ([], None)


def test_a_run_with_no_failure_is_refused(lite_db):
    with pytest.raises(InputError, match=r"no call of run \w+ failed"):
        isolated(lite_db, matrix(URL), lambda _: PASS)
