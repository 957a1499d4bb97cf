"""Prints how each planted fault and the fault-free agent are scored, from calls placed now."""

from concurrent.futures import ProcessPoolExecutor

from scenarios.verdict import Outcome, Scoring
from tests.support.bench import MODES, SCENARIOS, Case, configuration_of_run, dial
from tests.support.faults import IGNORED_SETTINGS, ROWS, Row, fault_free_cases
from tests.support.staged import result


def print_tables(jobs: int) -> int:
    """Gives an exit code, which is 1 if anything was missed."""
    cases = [*(row.case for row in ROWS), *fault_free_cases()]
    with ProcessPoolExecutor(jobs) as pool:
        found = dict(zip(cases, pool.map(_with_and_without_trace, cases), strict=True))
        flags = list(pool.map(_flag_row, IGNORED_SETTINGS))
    sections = {
        "Planted faults": [
            ["Fault", "Scenario", "Settings", "Must be", "With the trace", "Without"],
            *(_fault_row(row, *found[row.case]) for row in ROWS),
        ],
        "Ignored settings": [["Fault", "Must be flagged", "With the trace", "Without"], *flags],
        "The fault-free agent": [
            ["Scenario", *(f"{mode}: with / without the trace" for mode in MODES)],
            *(_fault_free_row(scenario, found) for scenario in SCENARIOS),
        ],
    }
    tables = "".join(f"\n## {title}\n\n{_markdown(rows)}" for title, rows in sections.items())
    misses = tables.count("**") // 2
    print(f"{tables}\n{misses} misses, in bold. Brackets mark a fault that takes the trace to catch.")
    return 1 if misses else 0


def _with_and_without_trace(case: Case) -> tuple[Scoring, Scoring]:
    placed = dial(case)
    traced, untraced = placed.scoring(), placed.scoring(trace=False)
    for scoring in traced, untraced:
        if case.fault or scoring.outcome is not Outcome.PASS:
            name = f"{case.fault or 'fault-free'}, {case.scenario}, {case.mode}"
            print(
                f"{name}{'' if scoring is traced else ', no trace'}: {result(scoring)}: {scoring.reason}",
                flush=True,
            )
    return traced, untraced


def _fault_row(row: Row, traced: Scoring, untraced: Scoring) -> list[str]:
    return [
        *(f"`{row.case.fault}`", row.case.scenario, row.settings, " or ".join(row.kinds)),
        _cell(result(traced), result(traced) in row.kinds),
        _cell(result(untraced), result(untraced) in row.kinds) if row.audible else f"({result(untraced)})",
    ]


def _flag_row(fault: str) -> list[str]:
    setting, cases = IGNORED_SETTINGS[fault]
    placed = [dial(case) for case in cases]
    reports = (configuration_of_run(placed, trace=trace) for trace in (True, False))
    hits = [any(flag.setting == setting for flag in report.flags) for report in reports]
    return [f"`{fault}`", setting, *(_cell("flagged" if hit else "not flagged", hit) for hit in hits)]


def _fault_free_row(scenario: str, found: dict[Case, tuple[Scoring, Scoring]]) -> list[str]:
    cells = dict.fromkeys(MODES, "not judged")
    for case in fault_free_cases():
        if case.scenario == scenario:
            traced, untraced = found[case]
            with_trace = _cell(result(traced), traced.outcome is Outcome.PASS)
            cells[case.mode] = (
                f"{with_trace} / {_cell(result(untraced), untraced.outcome is not Outcome.FAIL)}"
            )
    return [scenario, *cells.values()]


def _cell(text: str, as_expected: bool) -> str:
    return text if as_expected else f"**{text}**"


def _markdown(rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]])
