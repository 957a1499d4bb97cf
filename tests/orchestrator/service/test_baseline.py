import pytest

from orchestrator.analysis.gate.rules import judge_run
from orchestrator.errors import InputError
from orchestrator.service.baseline import find_baseline
from orchestrator.service.submit import create_schedule, plan_submission
from orchestrator.settings import Settings
from orchestrator.store.calls.runs import create_run, get_run
from tests.support.simulated import write_run
from tests.support.specs import make_plan

ROUTE = {"protocol": "twilio", "url": "ws://127.0.0.1:8765/ws"}
MAIN = {"branch": "main"}


def matrix(baseline, routes=None, **top):
    agent = {"name": "clinic-bot", "routes": routes or {"phone": ROUTE}}
    return {"agent": agent, "matrix": {"scenario": "interrupt"}, "gate": {"baseline": baseline}} | top


def submit(db, *args, **top):
    return plan_submission(db, Settings(), matrix(*args, **top))


def test_the_baseline_is_the_agents_newest_finished_run_and_gives_its_seed_unless_there_is_one(db):
    write_run(db, [{}], labels=MAIN)
    wanted = write_run(db, [{}], labels=MAIN, seed=77)
    write_run(db, [{}], labels={"branch": "fix"})
    write_run(db, [{"agent": "other"}], labels=MAIN)
    write_run(db, [{"outcome": "error"}], labels=MAIN)
    create_run(db, make_plan(1, labels=MAIN))

    plan = submit(db, "latest:branch=main")
    run_id = create_run(db, plan)
    write_run(db, [{}], labels=MAIN)

    assert (get_run(db, run_id).baseline_id, get_run(db, run_id).seed) == (wanted, 77)
    assert list(plan.calls()) == list(submit(db, None, seed=77).calls())
    assert submit(db, wanted, seed=0).seed == 0


def test_a_first_build_goes_ahead_and_its_gate_says_that_it_was_not_compared(lite_db):
    plan = submit(lite_db, "latest:branch=main")
    gate = judge_run(lite_db, write_run(lite_db, [{}], gate=plan.gate, baseline_id=plan.baseline_id))

    assert gate.status == "passed"
    assert gate.reasons[0].startswith("Not checked for regression")
    assert submit(lite_db, "latest:branch=main", labels=MAIN).baseline_id is None


def test_pull_requests_go_ahead_until_main_has_been_built(lite_db):
    write_run(lite_db, [{}], labels={"branch": "add-tests"})

    assert submit(lite_db, "latest:branch=main", labels={"branch": "add-tests"}).baseline_id is None


def test_a_typo_is_refused_on_the_very_first_build_of_main(lite_db):
    with pytest.raises(InputError, match="much like 'branch=main'"):
        submit(lite_db, "latest:branch=mian", labels=MAIN)


@pytest.mark.parametrize(
    ("baseline", "words"),
    [
        ("latest:branch=mian", "much like 'branch=main'"),
        ("latest:brnach=main", "much like 'branch=main'"),
        ("latest:branch=master", "much like 'branch=main'"),
        ("lastest", "there is no run 'lastest'"),
        ("latest:main", "latest:LABEL=VALUE"),
        ("version:1", "its versions are one with no name"),
    ],
)
def test_a_mistyped_baseline_is_refused_in_a_run_and_in_a_schedule(lite_db, baseline, words):
    write_run(lite_db, [{}], labels=MAIN)

    with pytest.raises(InputError, match=f"^gate.baseline: .*{words}"):
        submit(lite_db, baseline, labels=MAIN)
    with pytest.raises(InputError, match=r"^matrix\.gate\.baseline"):
        create_schedule(lite_db, Settings(), {"cron": "0 2 * * *", "matrix": matrix(baseline)})


def test_a_named_run_must_be_finished_and_of_the_same_agent(lite_db):
    with pytest.raises(InputError, match="another agent"):
        submit(lite_db, write_run(lite_db, [{"agent": "other"}]))
    with pytest.raises(InputError, match="is queued"):
        submit(lite_db, create_run(lite_db, make_plan(1)))


def test_a_version_must_be_one_of_two_that_the_routes_dial(lite_db):
    routes = {name: ROUTE | {"version": name} for name in "12"}

    assert submit(lite_db, "version:1", routes).baseline_id is None
    with pytest.raises(InputError, match="its versions are '1', '2', '3'"):
        submit(lite_db, "version:1", routes | {"3": ROUTE | {"version": "3"}})


def test_latest_is_the_newest_run_that_passed(db):
    bad = write_run(db, [{"failure_kind": "hung-up"}], labels=MAIN)
    assert submit(db, "latest:branch=main", labels=MAIN).baseline_id is None
    # A pull request is not let through unchecked because main is red.
    assert submit(db, "latest:branch=main", labels={"branch": "fix"}).baseline_id == bad
    with pytest.raises(InputError, match=r"no other run .* passed"):
        find_baseline(db, "latest", get_run(db, bad))

    good = write_run(db, [{}], labels=MAIN)
    write_run(db, [{"failure_kind": "hung-up"}], labels=MAIN)
    write_run(db, [{}, {"outcome": "error"}], labels=MAIN)

    assert [submit(db, ref).baseline_id for ref in ("latest", "latest:branch=main", bad)] == [good, good, bad]
    assert find_baseline(db, "latest", get_run(db, write_run(db, [{}]))) == good
