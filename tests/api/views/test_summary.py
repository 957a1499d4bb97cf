import io
from dataclasses import replace

from rich.console import Console

from api.views.terminal import print_summary
from presets.model import Conditions
from scenarios.verdict import FailureKind
from tests.support.specs import make_spec
from tests.support.stored import ERROR, FAIL, PASS, scored_run


def printed(db, run_id):
    console = Console(file=io.StringIO(), width=80, force_terminal=False)
    print_summary(db, run_id, console)
    return console.file.getvalue()


def test_the_summary_shows_each_value_then_failing_calls_then_the_gate(db):
    clean, leaky = (make_spec(conditions=Conditions(name=name)) for name in ("clean", "leaky"))
    talked_on = replace(FAIL, failure_kind=FailureKind.DID_NOT_STOP, reason="talked on")
    run_id = scored_run(db, [(clean, replace(PASS, stop_ms=250)), (leaky, talked_on), (leaky, ERROR)])

    words = " ".join(printed(db, run_id).split())

    in_order = [
        "3 calls, 1 passed, 1 failed, 1 error",
        "clean 1 0 0 100% 250 / 250 - leaky 0 1 1 0% never / never -",
        f"{run_id}-2 interrupt, calm, leaky did-not-stop: talked on",
        f"1 error: {ERROR.reason}",
        "Gate: failed 1 of 2 judged calls passed",
    ]
    assert sorted(in_order, key=words.index) == in_order


def test_users_text_is_neither_markup_nor_terminal_codes_and_is_not_cut_short(db):
    odd = make_spec(conditions=Conditions(name="[/b]" + "Z" * 90))
    run_id = scored_run(db, [PASS, (odd, replace(FAIL, reason="[red]:smile:\x1b[2J"))])

    output = printed(db, run_id)

    assert "[red]:smile:\\x1b[2J" in output
    assert output.count("Z") == 2 * 90
