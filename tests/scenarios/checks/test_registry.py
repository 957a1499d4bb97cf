import re

from scenarios.checks.registry import all_checks, judges, rule_text
from scenarios.timeline.rules import Rule
from scenarios.verdict import FailureKind
from tests.support.check_tables import DOC, MARKER, tables


def test_every_kind_of_failure_belongs_to_a_check_and_is_explained():
    explained = re.findall(r"^\| `([a-z-]+)` \|", (DOC.parent / "results.md").read_text(), re.MULTILINE)

    assert {kind for check in all_checks().values() for kind in check.kinds} == set(FailureKind)
    assert set(FailureKind) <= set(explained)


def test_every_checks_function_exists_and_every_rule_has_one_text():
    assert all(map(callable, judges()))
    assert set(all_checks()).isdisjoint(Rule)
    assert all(rule_text(name) for name in (*all_checks(), *Rule))


def test_the_docs_tables_are_those_of_the_registry():
    assert DOC.read_text().split(MARKER)[1] == tables(), "Fix: run tests.support.check_tables"
