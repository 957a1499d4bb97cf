from orchestrator.store.calls.replay import plan_replay
from tests.support.specs import make_spec
from tests.support.stored import complete, elapse, ready_run, take

SLOW = 0.01
"""A call in 100 s, so that the time a test takes changes nothing."""


def test_calls_start_no_faster_than_the_rate_and_a_quiet_spell_earns_no_burst(db):
    ready_run(db, 9, max_concurrent_calls=9, max_calls_per_s=SLOW)
    started = [len(take(db)), len(take(db))]
    for wait_s in 90, 25, 5000, 0:
        elapse(db, wait_s)
        started.append(len(take(db)))

    assert started == [1, 0, 0, 1, 1, 0]


def test_the_rate_holds_over_the_agents_runs_and_spares_other_agents(db):
    ready_run(db, 1, max_calls_per_s=SLOW)
    complete(db, *take(db))
    ready_run(db, 2, max_calls_per_s=SLOW)
    ready_run(db, 2)
    other = make_spec().agent.model_copy(update={"name": "other"})
    ready_run(db, [make_spec(agent=other)] * 2)

    assert [claim.spec.agent.name for claim in take(db)] == ["other"] * 2
    elapse(db, 120)
    assert len(take(db)) == 1


def test_a_high_rate_is_met_in_batches(db):
    ready_run(db, 30, max_concurrent_calls=30, max_calls_per_s=50)

    assert len(take(db)) == 5


def test_a_replay_keeps_the_rate(db):
    run_id = ready_run(db, 1, max_calls_per_s=SLOW)

    assert plan_replay(db, f"{run_id}-1").max_calls_per_s == SLOW
