import io
import json
import math
from itertools import product

import pytest
from junitparser import JUnitXml
from markdown_it import MarkdownIt
from scipy.stats import binom, fisher_exact
from sqlalchemy import update

from api.rest.shapes import describe_runs
from orchestrator.analysis.cache import Kept
from orchestrator.analysis.compare.comparison import Difference, as_data, compare
from orchestrator.analysis.compare.regression import find_changes
from orchestrator.analysis.compare.wording import sentences
from orchestrator.analysis.gate import baseline as gate_baseline
from orchestrator.analysis.gate.rules import judge_run
from orchestrator.analysis.report import write_junit
from orchestrator.analysis.report.as_markdown import as_text, write_markdown
from orchestrator.analysis.sides import Pair, Side
from orchestrator.spec import GateRules
from orchestrator.store.queue.rescore import save_rescoring, scored_calls
from orchestrator.store.schema.tables import scorings
from scenarios.script.model import Limits
from scenarios.verdict import RULES_VERSION
from tests.support.simulated import write_run
from tests.support.specs import make_script, make_spec
from tests.support.stored import FAIL, PASS, scored_run
from tests.support.trials import GateCase, gate_trial

LATE = {"failure_kind": "stopped-late"}


def grid(failing=None, repeats=6, **every):
    cells = product(["calm", "fast", "soft"], ["car", "cafe", "clean"])
    return [
        {"persona": persona, "preset": preset, **every, **(LATE if failing in (persona, preset) else {})}
        for persona, preset in cells
    ] * repeats


def against(baseline_id):
    return {
        "gate": GateRules(min_pass_rate=0, baseline="latest", recheck_share=0),
        "baseline_id": baseline_id,
    }


def compared(db, old, new):
    with db.read() as connection:
        return compare(connection, Side(old), Side(new))


@pytest.mark.parametrize(("judged", "failed"), [((20, 20), (1, 11)), ((200, 5), (4, 3)), ((6, 90), (2, 85))])
def test_one_cell_gets_fishers_p_value(judged, failed):
    [change] = find_changes([Pair((), {}, {}, judged, failed, {})], worse=True)

    table = [[failed[side], judged[side] - failed[side]] for side in (1, 0)]
    assert change.p_value == pytest.approx(fisher_exact(table, alternative="greater").pvalue)


def test_cells_of_single_calls_get_the_sign_tests_p_value():
    results = [(0, 1)] * 14 + [(1, 0)] * 2 + [(1, 1), (0, 0)] * 30
    [change] = find_changes([Pair((), {}, {}, (1, 1), failed, {}) for failed in results], worse=True)

    assert change.p_value == pytest.approx(binom.sf(13, 16, 0.5))


def test_a_regression_is_named_by_its_level_alone_and_its_reverse_is_an_improvement(db):
    good = write_run(db, grid())
    bad = write_run(db, grid("car"), **against(good))
    mended = write_run(db, grid(), **against(bad))

    worse = compared(db, good, bad).same_configuration.worse
    assert [change.where for change in worse if change.extent == "level"] == [{"preset": "car"}]
    gate = judge_run(db, bad)
    assert gate.status == "failed"
    assert "with preset=car, failures went from 0 of 18 (0%) to 18 of 18 (100%)" in gate.reasons[1]
    gate = judge_run(db, mended)
    assert gate.status == "passed"
    assert any(reason.startswith("Improvement: with preset=car") for reason in gate.reasons)


def test_cells_on_one_side_only_are_left_out_and_with_none_shared_the_gate_is_undecided(lite_db):
    old, hard = write_run(lite_db, grid()), [{"preset": "street", **LATE}] * 30
    wider, other = (write_run(lite_db, calls, **against(old)) for calls in (grid() + hard, hard))

    comparison = compared(lite_db, old, wider)
    assert (comparison.same_configuration.cells, comparison.cells_only_in_candidate) == (9, 1)
    assert [judge_run(lite_db, run).status for run in (wider, other)] == ["passed", "undecided"]


@pytest.mark.parametrize(
    ("name", "was", "now"),
    [("metadata.prompt_version", 7, 8), ("endpointing_ms", 300, 700), ("settings.commit_ms", 0, 200)],
)
@pytest.mark.parametrize(("failing", "status"), [("car", "undecided"), (None, "passed")])
def test_a_changed_configuration_is_reported_with_its_rates_and_never_as_a_regression(
    lite_db, name, was, now, failing, status
):
    old = write_run(lite_db, grid(**{name: was}))
    new = write_run(lite_db, grid(failing, **{name: now}), **against(old))

    assert compared(lite_db, old, new).differences == [Difference(name, str(was), str(now), 9)]
    gate = judge_run(lite_db, new)
    assert gate.status == status
    assert f"{name} was {was}, now {now}" in " ".join(gate.reasons)
    assert f"from 0 of 54 (0%) to {18 if failing else 0} of 54" in " ".join(gate.reasons)
    assert "regression" not in " ".join(gate.reasons).lower()


def test_limits_scenario_text_and_rules_count_as_configuration(db):
    old = scored_run(db, [(make_spec(), PASS)])
    with db.write() as connection:
        connection.execute(update(scorings).values(rules_version=RULES_VERSION - 1))
    changed = make_spec(limits=Limits(stop_ms=500), script=make_script(cut_in_ms=1500))

    comparison = compared(db, old, scored_run(db, [(changed, FAIL)]))

    assert comparison.same_configuration is None
    names = {each.name for each in comparison.differences}
    assert names == {"limits.stop_ms", "scenario.interrupt.cut_in_ms", "rules_version"}


def test_an_edited_preset_differs_and_other_draws_from_its_range_do_not(lite_db):
    def run(seed, snr_db):
        calls = [{"echo_loss_db": 10 + n + seed / 10, "snr_db": snr_db, "repeat": n} for n in range(3)]
        return write_run(lite_db, calls, seed=seed)

    assert compared(lite_db, run(1, 20), run(2, 5)).differences == [
        Difference("preset.clean.snr_db", "20", "5", 1)
    ]


def test_a_setting_that_is_swept_pairs_cells_by_its_value(lite_db):
    sweep = [{"settings.commit_ms": 0, **LATE}] * 10 + [{"settings.commit_ms": 200}] * 10

    same = compared(lite_db, write_run(lite_db, sweep), write_run(lite_db, sweep[::-1])).same_configuration

    assert (same.cells, same.worse, same.better) == (2, [], [])


@pytest.mark.parametrize(("baseline", "status"), [("1", "passed"), ("2", "failed")])
def test_interleaved_versions_are_paired_across_routes_and_only_the_candidate_is_on_trial(
    db, baseline, status
):
    calls = grid("car", agent_version="1", route="a") + grid(agent_version="2", route="b")

    gate = judge_run(db, write_run(db, calls, gate=GateRules(baseline=f"version:{baseline}")))

    assert gate.status == status
    assert any(reason.startswith("Regression against version 2") for reason in gate.reasons) == (
        baseline == "2"
    )


def test_latency_shifts_are_measured_within_cells_and_talking_on_is_infinite(db):
    def calls(extra_ms):
        return [{"preset": p, "stop_ms": ms + extra_ms} for p, ms in (("a", 200), ("b", 600))] * 5

    talked_on = {"preset": "a", "talked_on": True, **LATE}
    comparison = compared(db, write_run(db, calls(0)), write_run(db, [*calls(50), talked_on]))

    [shift] = comparison.same_configuration.latency
    assert (shift.shift_ms, shift.baseline.p95, shift.candidate.p95) == (pytest.approx(50), 600, math.inf)
    assert '"p95": "Infinity"' in json.dumps(as_data(comparison), allow_nan=False)


def test_a_comparison_is_kept_until_either_run_is_judged_again(lite_db, monkeypatch):
    old = scored_run(lite_db, [PASS] * 8)
    new = scored_run(lite_db, [FAIL] * 8, **against(old))
    assert judge_run(lite_db, new).status == "failed"
    with monkeypatch.context() as patch:
        patch.delattr(gate_baseline, "match_cells")
        assert judge_run(lite_db, new).status == "failed"

    for call in scored_calls(lite_db, old):
        save_rescoring(lite_db, call.attempt_id, FAIL)

    assert judge_run(lite_db, new).status == "passed"


@pytest.mark.parametrize(
    ("fast", "slow", "status", "words"),
    [
        (19, [{"stop_ms": 801}], "passed", ""),
        (19, [{"stop_ms": 801}] * 2, "failed", "p95 of stop_ms is 801 ms"),
        (19, [{"talked_on": True}] * 2, "failed", "infinite"),
        (20, [{"stop_ms": 900, "outcome": "error"}] * 2, "passed", ""),
        (19, [], "undecided", "needs 20 calls that measure it, and had 19"),
        (0, [{}], "undecided", "had 0"),
        (1, [{"stop_ms": 900}], "undecided", "had 2"),
        (1, [{"stop_ms": 900}] * 2, "failed", "2 of 3 calls were slower"),
    ],
)
def test_a_percentile_limit_holds_to_its_edges(db, fast, slow, status, words):
    rules = GateRules(max_percentile={"stop_ms": {"p95": 800}})

    gate = judge_run(db, write_run(db, [{"stop_ms": 800}] * fast + slow, gate=rules))

    assert gate.status == status
    assert words in " ".join(gate.reasons)


def test_junit_and_markdown_give_the_reasons_and_markdown_the_causes(lite_db):
    run_id = write_run(lite_db, grid("car"), name="<img src=x>", **against(write_run(lite_db, grid())))
    junit, markdown = io.BytesIO(), io.BytesIO()

    write_junit(lite_db, run_id, junit)
    write_markdown(lite_db, run_id, markdown)

    [suite] = JUnitXml.fromstring(junit.getvalue())
    assert "Regression against run" in next(iter(suite)).result[0].message
    page = MarkdownIt().enable("table").render(markdown.getvalue().decode())
    assert "<img" not in page
    assert "<li>Regression against run" in page
    assert "<td>All</td>" in page
    assert "stopped-late" in page.partition("<h3>Causes</h3>")[2]


@pytest.mark.parametrize(
    "text",
    [
        "<b>x</b> &amp;",
        "[a](b) ![c](d)",
        "*a* _b_ ~~c~~",
        "`` ` a`b",
        "# a",
        "- a",
        "1. a",
        "---",
        "> a",
        "a\\",
    ],
)
def test_users_text_shows_in_markdown_as_it_was_written(text):
    tokens = MarkdownIt().enable("strikethrough").parse(f"- {as_text(text)}")

    [inline] = tokens[3:-3]
    assert {child.type for child in inline.children} <= {"text", "code_inline"}
    assert "".join(child.content for child in inline.children) == text


def test_mentions_links_and_line_breaks_are_inert_and_plain_words_are_left_alone():
    assert as_text("@team #1 www.a.org\nstop_ms 2.5%") == r"`@team` `#1` `www.a.org\nstop_ms` 2.5%"


def test_an_unchanged_flaky_agent_seldom_fails_and_a_worse_level_does(lite_db):
    def failures(case, trials):
        return sum(gate_trial(lite_db, case, seed)[0] == "failed" for seed in range(trials))

    assert failures(GateCase(cells=20), 30) <= 1
    assert failures(GateCase(regression="level"), 6) >= 5


@pytest.mark.parametrize(("broken", "blamed"), [("abc", []), ("a", [{"persona": "a"}])])
def test_a_level_is_blamed_only_if_it_rose_more_than_the_rest(lite_db, broken, blamed):
    old = [{"persona": persona, "preset": preset} for persona in "abc" for preset in "pqrs"] * 4
    new = [call | {"failure_kind": "hung-up" if call["persona"] in broken else None} for call in old]
    sides = Side(write_run(lite_db, old)), Side(write_run(lite_db, new))

    with lite_db.read() as connection:
        worse = compare(connection, *sides).same_configuration.worse

    assert [change.where for change in worse] == [{}, *blamed]


def presets(failures=0, repeats=4, **car):
    """Eight presets, with so many failures in the car."""
    others = [{"preset": name} for name in "abcdefg"] * repeats
    return others + [{"preset": "car", **car, **(LATE if n < failures else {})} for n in range(repeats)]


@pytest.mark.parametrize(
    ("old", "new", "conclusion", "status", "words"),
    [
        (presets(), presets(), "no-regression", "passed", "Like for like"),
        (presets(1, 20), presets(2, 20), "no-regression", "passed", "Like for like"),
        (presets(), presets(4), "undecided", "undecided", "preset=car, failures went from 0 of 4 (0%) to 4"),
        (presets(0, 7), presets(5, 7), "undecided", "undecided", "May be worse"),
        (presets(), presets(2), "undecided", "passed", "Too few calls to test: with preset=car"),
        (
            presets(),
            [*presets(), {"preset": "new", **LATE}],
            "undecided",
            "passed",
            "Not compared: 1 failure",
        ),
        (presets(), presets(outcome="error"), "undecided", "undecided", "went from 0 of 32 to 4 of 32"),
        (presets(reply_ms=700), presets(reply_ms=2700), "slower", "passed", "slower, mean +2000 ms"),
        (presets(reply_ms=700), presets(reply_ms=720), "no-regression", "passed", "mean +20 ms"),
        (presets(0, 1, reply_ms=700), presets(0, 1, reply_ms=2700), "undecided", "passed", "to 2700 ms"),
    ],
)
def test_a_comparison_is_clear_only_where_it_could_have_seen_a_regression(
    lite_db, old, new, conclusion, status, words
):
    baseline = write_run(lite_db, old)
    candidate = write_run(lite_db, new, **against(baseline))

    comparison = compared(lite_db, baseline, candidate)

    assert (as_data(comparison)["conclusion"], judge_run(lite_db, candidate).status) == (conclusion, status)
    assert words in " ".join(sentences(comparison))


def test_a_new_process_reads_the_comparisons_that_housekeeping_stored(db, monkeypatch):
    versions = grid(agent_version="1", route="a") + grid("car", agent_version="2", route="b")
    run_ids = [
        write_run(db, grid("car"), **against(write_run(db, grid()))),
        write_run(db, versions, gate=GateRules(min_pass_rate=0, baseline="version:1")),
    ]

    gate_baseline.keep_comparisons(db)
    monkeypatch.setattr(gate_baseline, "_kept", Kept(1))
    monkeypatch.delattr(gate_baseline, "match_cells")

    with db.read() as connection:
        assert [run.gate.status for run in describe_runs(connection, run_ids)] == ["failed"] * 2


def test_a_candidate_that_drops_most_cells_is_undecided(lite_db):
    old = write_run(lite_db, grid())
    new = write_run(lite_db, [call for call in grid() if call["preset"] == "clean"])

    assert compared(lite_db, old, new).conclusion == "undecided"
