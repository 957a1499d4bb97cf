"""What the tests of planted faults assert. They are in several files so that they run side by side."""

import re

import pytest

from scenarios.verdict import Outcome
from tests.support.bench import dial
from tests.support.faults import NEED_TRACE, fault_free_cases, golden, name_of
from tests.support.staged import result


def each_row(rows):
    return pytest.mark.parametrize("row", rows, ids=lambda row: row.name)


def each_fault_free_case(mode):
    cases = [case for case in fault_free_cases() if case.mode == mode]
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.scenario)


def assert_caught(row):
    placed = dial(row.case)
    traced, untraced = placed.scoring(), placed.scoring(trace=False)

    assert result(traced) in row.kinds, f"{traced.reason}\n{row.case.command}"
    if row.audible:
        assert result(untraced) in row.kinds, f"{untraced.reason}\n{row.case.command} --no-trace"
    elif result(untraced) not in row.kinds:
        (check,) = {each.check for each in traced.verdicts if each.failure_kind == traced.failure_kind}
        _assert_asks_for_a_trace(untraced, check)
    _assert_golden(row.case, traced, untraced)


def assert_fault_free(case):
    placed = dial(case)
    traced, untraced = placed.scoring(), placed.scoring(trace=False)

    assert result(traced) == "pass", f"{traced.reason}\n{case.command}"
    if case.scenario in NEED_TRACE:
        assert result(untraced) == "inconclusive", f"{untraced.reason}\n{case.command} --no-trace"
        _assert_asks_for_a_trace(untraced, placed.spec.script.check)
    else:
        assert result(untraced) == "pass", f"{untraced.reason}\n{case.command} --no-trace"
    _assert_golden(case, traced, untraced)


def _assert_golden(case, traced, untraced):
    fix = "Fix: mend the rules, or raise RULES_VERSION and run benchmarks.golden"
    assert f"{result(traced)} / {result(untraced)}" == golden()["verdicts"][name_of(case)], fix


def _assert_asks_for_a_trace(scoring, check):
    verdicts = [each for each in scoring.verdicts if each.check == check]
    assert {each.outcome for each in verdicts} == {Outcome.INCONCLUSIVE}, verdicts
    assert all(re.search(r"Fix: .*(send|post)", each.reason) for each in verdicts), verdicts
