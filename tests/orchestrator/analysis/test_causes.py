import json
import math
from dataclasses import asdict
from datetime import timedelta, timezone
from itertools import product

import numpy as np
import pytest
from scipy.stats import fisher_exact

from orchestrator.analysis.causes import Explanation, Range, Scope, explain
from orchestrator.analysis.causes.evidence import Split
from orchestrator.store import queue
from orchestrator.store.calls.runs import get_run
from orchestrator.store.db.readonly import read_only
from scenarios.verdict import FailureKind, Outcome, Scoring, Verdict
from tests.support.simulated import START, write_run
from tests.support.specs import make_script, make_spec
from tests.support.stored import FAIL, PASS, complete, elapse, ready_run, scored_run
from tests.support.trials import DESIGNS, cause_trial

KIND = "self-interrupted"
PRESETS = {
    "clean": {},
    "office": {"device": "handset", "room": "office", "snr_db": 30},
    "speakerphone": {
        "device": "speaker",
        "room": "hall",
        "snr_db": 35,
        "echo_loss_db": 12,
        "echo_delay_ms": 120,
    },
    "car": {"device": "car-kit", "room": "car", "snr_db": 18, "echo_loss_db": 20, "echo_delay_ms": 180},
}


def drawn(count, fails, **axes):
    """Independent calls. An axis is a list of values or a function of the generator."""
    rng, calls = np.random.default_rng(7), []
    for seed in range(count):
        call = {"seed": seed} | {
            name: values(rng) if callable(values) else values[rng.integers(len(values))]
            for name, values in (
                {"persona": list("abcde"), "route": list("xyz"), "room": list("pqrs")} | axes
            ).items()
        }
        calls.append(call | {"failure_kind": KIND if rng.random() < fails(call) else None})
    return calls


def explained(db, calls):
    run_id = write_run(db, calls)
    with db.read() as connection:
        return explain(connection, Scope(run_id))


def assert_sql_agrees(url, causes):
    assert causes
    for cause in causes:
        with read_only(url, cause.sql) as result:
            assert list(result.rows) == [
                ("with", cause.with_cause.count, cause.with_cause.of),
                ("without", cause.without_cause.count, cause.without_cause.of),
            ]


def demo_calls(fails):
    axes = {
        "scenario": ["interrupt", "silent-caller"],
        "persona": ["calm", "impatient"],
        "preset": list(PRESETS),
        "bargeintype": ["speech", "hotword"],
        "endpointing_ms": [400, 800],
    }
    calls = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    calls = [calls[n] | PRESETS[calls[n]["preset"]] for n in np.random.default_rng(1).permutation(64)]
    return [c | {"failure_kind": KIND if "echo_loss_db" in c and fails(c) else None} for c in calls]


@pytest.mark.parametrize(
    ("fails", "besides"),
    [
        (lambda c: c["bargeintype"] == "speech", {"bargeintype": ["speech"]}),
        (lambda c: c["scenario"] == "silent-caller", {"scenario": ["silent-caller"]}),
        (
            lambda c: (
                (c["endpointing_ms"] == 400) ^ (c["persona"] == "calm") ^ (c["bargeintype"] == "speech")
            ),
            {},
        ),
    ],
)
def test_echo_loss_is_named_ahead_of_the_presets_that_have_it(lite_db, fails, besides):
    (cause,) = explained(lite_db, demo_calls(fails)).causes

    assert list(cause.factors.items()) == [("echo_loss_db", Range(None, 20, False)), *besides.items()]
    assert (cause.with_cause.count, cause.without_cause.count) == (16, 0)
    twins = {
        name: values
        for each in cause.alternatives
        if each.same_calls
        for name, values in each.factors.items()
    }
    assert twins["preset"] == ["car", "speakerphone"]
    assert {"device", "room", "echo_delay_ms"} <= twins.keys()
    assert all("echo_loss_db at most 20 without" in each.to_separate for each in cause.alternatives)


def test_calls_to_hear_failed_under_the_cause_and_the_contrast_passed_without_it(lite_db):
    calls = demo_calls(lambda c: c["bargeintype"] == "speech")

    (cause,) = explained(lite_db, calls).causes

    *heard, contrast = (calls[int(each.split("-")[1]) - 1] for each in (*cause.listen, cause.contrast))
    assert [call["failure_kind"] for call in heard] == [KIND] * 3
    assert contrast == heard[0] | {"bargeintype": "hotword", "failure_kind": None}


def test_a_threshold_on_a_drawn_number_is_found_with_its_partner(db, db_url):
    calls = drawn(
        900,
        lambda c: 0.7 if (c["echo_loss_db"] or math.inf) < 31 and c["route"] == "x" else 0.01,
        echo_loss_db=lambda rng: rng.uniform(10, 60) if rng.random() < 0.7 else None,
    )

    found = explained(db, calls)

    (cause,) = found.causes
    assert cause.factors == {"echo_loss_db": Range(None, pytest.approx(31, abs=1.5), False), "route": ["x"]}
    assert cause.with_cause.interval[0] < 0.7 < cause.with_cause.interval[1]
    assert json.loads(json.dumps(asdict(found), allow_nan=False))["causes"][0]["factors"]["route"] == ["x"]
    assert_sql_agrees(db_url, found.causes)


HOSTILE = "o'); DROP TABLE calls; -- 100% \\' :x ? \"é\"\n"


@pytest.mark.parametrize(
    ("name", "values", "bad", "expected"),
    [
        (f"metadata.{HOSTILE}", [HOSTILE, "b", 3], [HOSTILE], [HOSTILE]),
        ("settings.vad", ["a", "b", 3, "c", "d"], [3, "a"], [3, "a"]),
        ("settings.window_ms", [100, 200, 300, 400], [300, 400], Range(300, None, False)),
        ("settings.eager", [True, False], [True], ["true"]),
        ("scenario", [HOSTILE, "b", "c"], [HOSTILE], [HOSTILE]),
        ("bargein", [True, False, None], [False], [False]),
        ("agent_version", ["1", "2", None], [None], [None]),
        ("endpointing_ms", [400, 600, 800, None], [600], [600]),
        ("endpointing_ms", [400, 800, None], [400, 800], Range(None, None, False)),
        ("snr_db", [5, 20, 40, None], [40, None], Range(40, None, True)),
        ("worker", ["w1", "w2", "w3"], ["w2"], ["w2"]),
        ("concurrent_calls", [1, 5, 9, 30], [30], Range(30, None, False)),
        ("cpu_pressure", [0.0, 0.1, 0.8, None], [0.8], Range(0.8, None, False)),
    ],
    ids=lambda value: str(value)[:12],
)
def test_any_sort_of_factor_is_named_and_its_sql_gives_the_same_counts(
    db, db_url, name, values, bad, expected
):
    causes = explained(db, drawn(120, lambda c: 0.9 * (c[name] in bad), **{name: values})).causes

    assert [cause.factors for cause in causes] == [{name: expected}]
    assert_sql_agrees(db_url, causes)


def on_two_workers(**factors):
    """20 calls that fail on one worker, then 12 that pass on another. A factor gives the values of each."""
    return [
        {"seed": n, "worker": "a" if n < 20 else "b", "failure_kind": KIND if n < 20 else None}
        | {name: values[n] for name, values in factors.items()}
        for n in range(32)
    ]


BUSY, IDLE = np.linspace(0.5, 0.9, 20).tolist(), np.linspace(0, 0.1, 12).tolist()


@pytest.mark.parametrize(
    ("factors", "named"),
    [
        ({"concurrent_calls": [10] * 20 + [3] * 12}, "concurrent_calls"),
        ({"concurrent_calls": [10] * 20 + [3] * 12, "cpu_pressure": BUSY + IDLE}, "concurrent_calls"),
        ({"concurrent_calls": [3] * 32, "cpu_pressure": BUSY + IDLE}, "cpu_pressure"),
        ({"concurrent_calls": [3] * 20 + [10] * 12}, "worker"),
        ({"cpu_pressure": BUSY + [None] * 12}, "worker"),
        ({"cpu_pressure": [None] * 20 + IDLE}, "worker"),
    ],
)
def test_a_heavy_load_is_named_ahead_of_the_worker_that_bore_it(lite_db, factors, named):
    (cause,) = explained(lite_db, on_two_workers(**factors)).causes

    assert [*cause.factors] == [named]
    assert named == "worker" or {"worker": ["a"]} in [each.factors for each in cause.alternatives]


def test_a_run_that_fails_at_ten_calls_at_once_and_one_that_passes_at_three_name_the_load(lite_db):
    for worker, cap, count, scoring in ("first", 10, 20, FAIL), ("second", 3, 12, PASS):
        specs = [make_spec(repeat=n, seed=100 * cap + n) for n in range(count)]
        run_id, live = ready_run(lite_db, specs, max_concurrent_calls=cap), []
        # A worker starts its calls one by one, so the first is dialled alone.
        while live := live + queue.claim(lite_db, worker=worker, slots=1, lease_s=600):
            count -= 1
            if len(live) == cap or count <= 0:
                complete(lite_db, live.pop(0), scoring)
        elapse(lite_db, 60)

    with lite_db.read() as connection:
        (cause,) = explain(connection, Scope(agent=get_run(lite_db, run_id).agent)).causes

    assert cause.factors == {"concurrent_calls": Range(10, None, False)}
    assert (cause.with_cause.count, cause.without_cause.count) == (20, 0)


def test_load_is_named_where_the_worker_fits_only_a_little_better(lite_db):
    calls = on_two_workers(concurrent_calls=[10] * 19 + [3] * 13)
    for n in (2, 7, 11, 15):
        calls[n]["failure_kind"] = None
    calls[25]["failure_kind"] = KIND

    (cause,) = explained(lite_db, calls * 2).causes[:1]

    assert cause.factors == {"concurrent_calls": Range(10, None, False)}


def test_a_second_cause_is_counted_without_the_calls_of_the_first(db, db_url):
    def fails(call):
        return 0.9 if call["settings.vad"] == "old" else 0.4 if call["persona"] == "a" else 0.01

    calls = drawn(400, fails, **{"settings.vad": ["old", "new", "next"]})

    first, second = explained(db, calls).causes

    assert (first.factors, second.factors) == ({"settings.vad": ["old"]}, {"persona": ["a"]})
    assert second.with_cause.of + second.without_cause.of == first.without_cause.of
    assert_sql_agrees(db_url, [first, second])


def test_an_outage_is_a_window_of_time(db, db_url):
    (cause,) = explained(db, drawn(300, lambda c: 100 <= c["seed"] < 130)).causes

    first, last = START + timedelta(seconds=101), START + timedelta(seconds=131, microseconds=-1)
    assert cause.factors == {"started_at": Range(first.isoformat(), last.isoformat(), False)}
    assert_sql_agrees(db_url, [cause])


def test_a_span_takes_the_agents_judged_test_calls_across_runs(db, db_url):
    start = START + timedelta(microseconds=250_000)
    others = [{"outcome": "error"}, {"outcome": "inconclusive"}, {"purpose": "control", "failure_kind": KIND}]
    for day in range(4):
        calls = drawn(
            40, lambda c: 0.8 * ("metadata.stt" in c), **({"metadata.stt": ["new"]} if day == 2 else {})
        )
        write_run(db, calls + others, started_at=start + timedelta(days=day))
    write_run(db, [{"agent": "another", "failure_kind": KIND}], started_at=start + timedelta(days=2))
    since = (start + timedelta(days=1, seconds=1)).astimezone(timezone(timedelta(hours=9)))

    with db.read() as connection:
        found = explain(connection, Scope(None, "clinic-bot", since, start + timedelta(days=3, seconds=11)))

    assert found.judged_calls == 40 + 40 + 10
    assert [cause.factors for cause in found.causes] == [{"metadata.stt": ["new"]}]
    assert_sql_agrees(db_url, found.causes)


def test_a_factor_that_varies_only_late_in_a_run_is_still_searched(lite_db):
    calls = drawn(260, lambda c: c["seed"] >= 250 and c["seed"] % 2 == 0)
    calls = [call | {"worker": "late" if call["failure_kind"] else "w1"} for call in calls]

    assert [cause.factors for cause in explained(lite_db, calls).causes] == [{"worker": ["late"]}]


def test_what_a_failure_does_to_the_measures_is_not_named_as_its_cause(lite_db):
    calls = drawn(300, lambda c: 0.5 if c["route"] == "x" else 0)
    for call in calls:
        failed = bool(call["failure_kind"])
        call |= {"stop_ms": 900 * failed, "residual_echo_loss_db": 40 - 20 * failed}
        call |= {"applied_bargeintype": None if failed else "speech"}

    assert [cause.factors for cause in explained(lite_db, calls).causes] == [{"route": ["x"]}]


def test_a_measure_that_exists_only_in_failures_is_no_cause(lite_db):
    calls = [c | {"prompt_bargein": True if c["failure_kind"] else None} for c in drawn(200, lambda c: 0.2)]

    assert explained(lite_db, calls).causes == []


def test_a_measure_is_named_with_a_warning_when_nothing_else_explains(lite_db):
    calls = drawn(200, lambda c: c["residual_echo_loss_db"] < 25, residual_echo_loss_db=[20, 30, 40])

    (cause,) = explained(lite_db, calls).causes

    assert list(cause.factors) == ["residual_echo_loss_db"]
    assert "may be an effect" in cause.notes[0]


def test_a_kind_that_another_hides_is_not_blamed_on_the_other_calls(lite_db):
    calls = [c | {"failure_kind": "hung-up"} if c["route"] == "x" else c for c in drawn(400, lambda c: 0.3)]

    causes = explained(lite_db, calls).causes

    assert [(cause.failure_kind, cause.factors) for cause in causes] == [("hung-up", {"route": ["x"]})]


def test_the_only_scenario_that_checks_for_a_kind_is_not_its_cause(db):
    late = Verdict("stop", Outcome.FAIL, "late", 0, 1, failure_kind=FailureKind.STOPPED_LATE)
    failed = Scoring(Outcome.FAIL, "late", (late,), FailureKind.STOPPED_LATE)
    passed = Scoring(Outcome.PASS, "fine", (Verdict("completes", Outcome.PASS, "fine", 0, 1),))
    results = [
        (make_spec(script=make_script(name), seed=2 * n + len(name)), scoring)
        for n in range(12)
        for name, scoring in (("interrupt", failed), ("silent", passed))
    ]
    run_id = scored_run(db, results)

    with db.read() as connection:
        found = explain(connection, Scope(run_id))

    assert found.causes == []
    assert [(k.finding, k.failures.count, k.failures.of) for k in found.kinds] == [
        ("fails-everywhere", 12, 12)
    ]


@pytest.mark.parametrize(
    ("count", "rate", "finding"),
    [
        (400, 0.1, "no-cause"),
        (30, 0.1, "too-little-data"),
        (60, 0.9, "fails-everywhere"),
        (8, 1, "fails-everywhere"),
    ],
)
def test_finding_no_cause_says_why(lite_db, count, rate, finding):
    found = explained(lite_db, drawn(count, lambda c: rate))

    assert (found.causes, [kind.finding for kind in found.kinds]) == ([], [finding])


def test_runs_with_nothing_to_explain(db):
    assert explained(db, [{"outcome": "error"}]) == Explanation(0, [], [])
    assert explained(db, [{}]) == Explanation(1, [], [])


def test_one_broken_cell_among_many_blames_none_of_its_factors(lite_db):
    cells = [{name: cell[name] for name in ("persona", "route", "room")} for cell in drawn(30, lambda c: 0)]
    cells = [cell | {"device": f"d{n % 7}"} for n, cell in enumerate(cells)]
    calls = [cell | {"failure_kind": KIND if cell is cells[0] else None} for _ in range(20) for cell in cells]

    found = explained(lite_db, calls)

    assert found.causes == []
    assert "reasons of their own" in found.kinds[0].sentence


def test_a_broken_level_is_named_where_it_is_all_that_sets_cells_apart(lite_db):
    calls = [{"scenario": f"s{n}", "failure_kind": None if n else KIND} for _ in range(10) for n in range(25)]

    assert [cause.factors for cause in explained(lite_db, calls).causes] == [{"scenario": ["s0"]}]


@pytest.mark.parametrize("table", [(5, 10, 1, 40), (15, 32, 0, 32), (300, 1000, 700, 3000), (3, 3, 0, 9)])
def test_the_exact_test_agrees_with_scipy(table):
    a, inside, b, outside = table

    expected = fisher_exact([[a, inside - a], [b, outside - b]], alternative="greater").pvalue

    assert math.exp(Split(*table).log_p) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("design", "trials", "least_first"),
    [
        ("one level, 200 calls", 15, 12),
        ("a pair, 500 calls", 10, 7),
        ("no cause, 200 calls", 15, 0),
        ("no cause, 25 cells x 20 repeats, flaky at 90%", 10, 0),
        ("no cause, 600 calls, 12 to an audio, flaky at 90%", 10, 0),
    ],
)
def test_planted_causes_are_named_and_bystanders_seldom(lite_db, design, trials, least_first):
    first, bystanders = np.sum(
        [cause_trial(lite_db, DESIGNS[design], seed) for seed in range(trials)], axis=0
    )

    assert first >= least_first
    assert bystanders <= 1


def test_reading_in_batches_and_ranking_on_a_sample_still_count_every_call(db, db_url, monkeypatch):
    monkeypatch.setattr("orchestrator.analysis.causes.loading._PACKED_ROWS", 37)
    monkeypatch.setattr("orchestrator.analysis.causes.loading._BATCH_ROWS", 37)
    monkeypatch.setattr("orchestrator.analysis.causes.search._SAMPLE", 60)
    calls = drawn(400, lambda c: 0.7 if c["route"] == "x" else 0.02)

    found = explained(db, [*calls[:100], *[{"outcome": "error"}] * 100, *calls[100:]])

    assert (found.judged_calls, [cause.factors for cause in found.causes]) == (400, [{"route": ["x"]}])
    assert_sql_agrees(db_url, found.causes)


def test_two_causes_in_a_small_grid_do_not_pass_for_flaky_cells(lite_db):
    rng = np.random.default_rng(1)
    calls = [
        {"preset": preset, "route": route, "persona": persona}
        | {"failure_kind": KIND if (preset == "car" or persona == "a") and rng.random() < 0.8 else None}
        for preset, route, persona, _ in product(PRESETS, "xy", "abc", range(5))
    ]

    found = explained(lite_db, [calls[n] for n in rng.permutation(len(calls))])

    assert sorted(cause.condition for cause in found.causes) == ["persona a", "preset car"]


@pytest.mark.parametrize("worker", ["", None, "w\u00ff\x01,{}"])
def test_empty_missing_and_odd_text_stay_three_levels(db, worker):
    workers = ["", None, "w\u00ff\x01,{}"]

    [cause] = explained(db, drawn(90, lambda call: call["worker"] == worker, worker=workers)).causes

    assert (cause.factors, cause.without_cause.count) == ({"worker": [worker]}, 0)


@pytest.mark.parametrize("builds", [[f"v{night}" for night in range(12)], ["old"] * 2 + ["new"] * 10])
def test_an_outage_and_a_mended_build_among_the_runs_hide_no_cause(db, db_url, builds):
    for night, build in enumerate(builds):
        calls = [
            {"scenario": scenario, "preset": preset, "agent_version": build, **path}
            | {"failure_kind": KIND if night == 4 or (night < 2 and "echo_loss_db" in path) else None}
            for scenario, (preset, path) in product("xy", PRESETS.items())
        ]
        write_run(db, calls, started_at=START + timedelta(days=night))

    with db.read() as connection:
        outage, fault = explain(connection, Scope(agent="clinic-bot")).causes

    assert (outage.with_cause.count, outage.with_cause.of) == (8, 8)
    assert fault.factors == {"echo_loss_db": Range(None, 20, False), "agent_version": sorted({*builds[:2]})}
    assert (fault.with_cause.count, fault.with_cause.of, fault.without_cause.count) == (8, 8, 0)
    assert_sql_agrees(db_url, [outage, fault])


def test_a_run_of_one_cell_that_always_fails_is_no_outage(lite_db):
    write_run(lite_db, drawn(200, lambda _: 0.02))
    write_run(lite_db, [{"persona": "f", "failure_kind": KIND}] * 8, started_at=START + timedelta(days=1))

    with lite_db.read() as connection:
        assert explain(connection, Scope(agent="clinic-bot")).causes == []
