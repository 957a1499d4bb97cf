import io
from dataclasses import replace

from rich.console import Console

from api.views.terminal import print_findings, print_summary
from orchestrator.analysis.causes import Scope
from orchestrator.analysis.summary.findings import examine
from presets.model import Conditions
from scenarios.verdict import FailureKind
from tests.support.simulated import write_run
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


def test_one_call_a_scenario_is_explained_in_one_sentence(lite_db):
    kinds = ["did-not-stop", "hung-up", "no-reply", None]
    run_id = write_run(lite_db, [{"scenario": f"s{n}", "failure_kind": kind} for n, kind in enumerate(kinds)])

    with lite_db.read() as connection:
        print_findings(Console(file=(text := io.StringIO()), width=200), examine(connection, Scope(run_id)))

    assert [line.strip() for line in text.getvalue().splitlines()[1:] if line] == [
        "Causes",
        "Too few failures to look for a cause of did-not-stop, hung-up or no-reply. Add repeats.",
        f"`talkover isolate {run_id}` places the calls that prove a cause.",
    ]
