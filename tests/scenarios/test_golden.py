"""The golden sets themselves. The tests of planted faults hold each call to the current one."""

from itertools import pairwise

from scenarios.verdict import RULES_VERSION
from tests.support.faults import GOLDEN_FOLDER, cases, golden, name_of

VERSIONS = sorted(int(path.stem.removeprefix("rules-")) for path in GOLDEN_FOLDER.glob("rules-*.json"))


def test_the_newest_set_is_of_these_rules_and_holds_every_call_of_the_fault_tables():
    assert VERSIONS[-1] == RULES_VERSION
    assert sorted(golden()["verdicts"]) == sorted(map(name_of, cases()))


def test_each_verdict_that_a_version_changed_has_a_reason():
    for before, after in pairwise(map(golden, VERSIONS)):
        changed = {name for name, found in before["verdicts"].items() if after["verdicts"].get(name) != found}

        assert changed == {name for name, reason in after["changes"].items() if reason}
