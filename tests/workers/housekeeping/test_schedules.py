import multiprocessing
from collections import defaultdict
from datetime import timedelta

import pytest
from sqlalchemy import select, update
from sqlalchemy.exc import OperationalError

from orchestrator.service.submit import plan_submission
from orchestrator.store.calls.runs import cancel_run, get_run, insert_run
from orchestrator.store.schema import tables
from orchestrator.store.service import schedules
from orchestrator.store.service.schedules import change_schedule, delete_schedule, get_schedule
from tests.support.housekeeping import MATRIX, context_on, end_runs, make_due, race_through, schedule, utc
from tests.support.simulated import write_run
from tests.support.stored import rows
from workers.housekeeping.loop import fire_due


@pytest.fixture
def context(db, tmp_path):
    return context_on(db, tmp_path)


@pytest.fixture
def set_clock(monkeypatch):
    return lambda text: monkeypatch.setattr(schedules, "clock", lambda _connection: utc(text))


def fire(context):
    """How many times the workers were woken."""
    wakes = []
    fire_due(context, lambda: wakes.append(None))
    return len(wakes)


def reread(context, made):
    return get_schedule(context.db, made.id)[0]


def every(minutes, start, end):
    step = timedelta(minutes=minutes)
    return [utc(start) + n * step for n in range((utc(end) - utc(start)) // step + 1)]


def in_2026(*times):
    return [utc(f"2026-{each}") for each in times]


def test_two_racing_processes_fire_each_tick_once_across_both_clock_changes(
    context, db_url, tmp_path, set_clock
):
    # New York goes from UTC-5 to UTC-4 on 8 March at 07:00 UTC, and back on 1 November at 06:00 UTC.
    # No scheduler runs between the two spells, which leaves each schedule one late run.
    spring, autumn = ("2026-03-07 00:00", "2026-03-09 12:00"), ("2026-10-31 00:00", "2026-11-02 12:00")
    late = "10-31 00:00"
    expected = {
        ("30 2 * * *", "America/New_York"): in_2026(
            "03-07 07:30", "03-08 07:00", "03-09 06:30", late, "10-31 06:30", "11-01 07:30", "11-02 07:30"
        ),
        ("30 1 * * *", "America/New_York"): in_2026(
            "03-07 06:30", "03-08 06:30", "03-09 05:30", late, "10-31 05:30", "11-01 05:30", "11-02 06:30"
        ),
        ("0 * * * *", "America/New_York"): every(60, *spring)[1:] + every(60, *autumn),
        ("0 9 * * MON", "Asia/Kolkata"): in_2026("03-09 03:30", late, "11-02 03:30"),
    }
    set_clock(spring[0])
    made = {schedule(context, cron=cron, timezone=zone).id: (cron, zone) for cron, zone in expected}

    spawn = multiprocessing.get_context("spawn")
    arguments = (db_url, tmp_path, every(30, *spring) + every(30, *autumn), spawn.Barrier(2))
    racers = [spawn.Process(target=race_through, args=arguments, daemon=True) for _ in range(2)]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join(180)

    assert [racer.exitcode for racer in racers] == [0, 0]
    fired = defaultdict(list)
    with context.db.read() as connection:
        for run in connection.execute(select(tables.runs).order_by(tables.runs.c.created_at)):
            fired[made[run.schedule_id]].append(run.created_at)
    assert fired == expected


def test_a_tick_starts_one_run_and_wakes_the_workers(context):
    made = schedule(context)
    assert fire(context) == 0

    make_due(context.db)

    assert [fire(context), fire(context)] == [1, 0]
    after = reread(context, made)
    assert get_run(context.db, after.last_run_id).schedule_id == made.id
    assert after.next_at == made.next_at


def test_each_tick_has_a_fresh_seed_unless_the_matrix_gives_one(context):
    fresh, fixed = schedule(context), schedule(context, matrix=MATRIX | {"seed": 7})
    for _ in range(3):
        make_due(context.db)
        fire(context)
        end_runs(context.db)

    seeds = "SELECT seed FROM runs WHERE schedule_id = '{}'"
    assert len(set(rows(context.db, seeds.format(fresh.id)))) == 3
    assert rows(context.db, seeds.format(fixed.id)) == [(7,)] * 3


def test_a_tick_is_skipped_while_the_last_run_is_going_and_says_so(context, caplog):
    made = schedule(context)
    make_due(context.db)
    fire(context)
    first, other = reread(context, made).last_run_id, schedule(context)
    make_due(context.db)

    assert fire(context) == 1

    skipped = reread(context, made)
    assert (skipped.last_run_id, skipped.next_at) == (first, made.next_at)
    assert f"its run {first} was still going" in skipped.last_error
    assert skipped.last_error in caplog.text
    assert reread(context, other).last_run_id
    cancel_run(context.db, first)
    make_due(context.db)
    assert fire(context) == 1
    assert reread(context, made).last_error is None


def test_resuming_fires_nothing_for_the_time_paused(context, set_clock):
    set_clock("2026-06-01 00:30")
    made = schedule(context, cron="0 * * * *")
    change_schedule(context.db, made.id, paused=True)
    set_clock("2026-06-03 05:30")
    assert fire(context) == 0

    resumed = change_schedule(context.db, made.id, paused=False)

    assert fire(context) == 0
    assert resumed.next_at == utc("2026-06-03 06:00")


def test_resuming_a_schedule_that_is_not_paused_loses_no_tick(context):
    made = schedule(context)
    make_due(context.db)

    change_schedule(context.db, made.id, paused=False)

    assert fire(context) == 1


@pytest.mark.parametrize(
    "meanwhile",
    [
        delete_schedule,
        lambda db, id_: change_schedule(db, id_, paused=True),
        lambda db, id_: change_schedule(db, id_, cron="0 0 2 1 *"),
    ],
    ids=["deleted", "paused", "moved"],
)
def test_a_tick_withdrawn_while_it_is_being_planned_starts_nothing(context, meanwhile):
    made = schedule(context)
    make_due(context.db)
    (due,) = schedules.due_schedules(context.db)

    meanwhile(context.db, made.id)

    assert schedules.fire_tick(context.db, due, plan_submission(context.db, context.settings, MATRIX)) is None
    assert rows(context.db, "SELECT id FROM runs") == []


def test_a_matrix_that_no_longer_plans_skips_its_tick_and_says_why(context, tmp_path):
    made = schedule(context)
    make_due(context.db)

    assert fire(context_on(context.db, tmp_path, allowed_hosts="agent.invalid")) == 0

    skipped = reread(context, made)
    assert "TALKOVER_ALLOWED_HOSTS" in skipped.last_error
    assert (skipped.next_at, skipped.last_run_id) == (made.next_at, None)
    make_due(context.db)
    assert fire(context) == 1
    assert reread(context, made).last_error is None


def test_a_schedule_with_no_next_tick_is_paused_and_the_others_fire(context):
    broken, good = schedule(context), schedule(context)
    make_due(context.db)
    with context.db.write() as connection:
        row = update(tables.schedules).where(tables.schedules.c.id == broken.id)
        connection.execute(row.values(timezone="Atlantis/Capital"))

    assert fire(context) == 1

    assert rows(context.db, "SELECT schedule_id FROM runs") == [(good.id,)]
    assert reread(context, broken).paused
    assert "Atlantis/Capital" in reread(context, broken).last_error


@pytest.mark.parametrize(
    ("error", "fired_afterwards"),
    [(OperationalError("COMMIT", None, OSError("connection lost")), 1), (KeyError("a bug"), 0)],
    ids=["an outage delays the tick", "anything else skips it"],
)
def test_a_run_that_breaks_half_way_leaves_nothing_behind(context, monkeypatch, error, fired_afterwards):
    made = schedule(context)
    make_due(context.db)

    def insert_then_break(*args, **options):
        insert_run(*args, **options)
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(schedules, "insert_run", insert_then_break)
        assert fire(context) == 0

    assert rows(context.db, "SELECT id FROM runs UNION SELECT id FROM calls") == []
    assert fire(context) == fired_afterwards
    assert (reread(context, made).last_error is None) == bool(fired_afterwards)


def test_a_tick_takes_the_baseline_that_is_newest_when_it_fires_and_that_runs_seed(context):
    made = schedule(context, matrix=MATRIX | {"gate": {"baseline": "latest:branch=main"}})
    baseline = write_run(context.db, [{"agent": "bot"}], agent_name="bot", labels={"branch": "main"}, seed=77)
    make_due(context.db)

    assert fire(context) == 1

    with context.db.read() as connection:
        run_id = connection.scalar(select(tables.runs.c.id).where(tables.runs.c.schedule_id == made.id))
    assert (get_run(context.db, run_id).baseline_id, get_run(context.db, run_id).seed) == (baseline, 77)
