"""Writes the table of docs/reference/reference-agent.md: `uv run python -m tests.support.fault_table`."""

from collections import defaultdict
from pathlib import Path

from tests.support.faults import IGNORED_SETTINGS, ROWS

DOC = Path(__file__).parents[2] / "docs" / "reference" / "reference-agent.md"
MARKER = "<!-- Generated from here on by `uv run python -m tests.support.fault_table`. -->\n"


def table() -> str:
    caught = defaultdict(list)
    for row in ROWS:
        settings = row.settings and f" ({row.settings})"
        caught[f"`{row.case.scenario}`"].append(f"`{row.case.fault}`{'' if row.audible else '†'}{settings}")
    caught["The run's check on settings"] = [f"`{fault}`" for fault in IGNORED_SETTINGS]
    rows = "".join(f"| {by} | {', '.join(faults)} |\n" for by, faults in caught.items())
    return f"\n| Caught by | Faults |\n|---|---|\n{rows}"


if __name__ == "__main__":
    DOC.write_text(DOC.read_text("utf-8").split(MARKER)[0] + MARKER + table(), "utf-8")
