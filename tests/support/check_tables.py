"""Writes the table of docs/reference/checks.md: `uv run python -m tests.support.check_tables`."""

from pathlib import Path

from scenarios.checks.registry import all_checks
from scenarios.script.coherence import TESTED_BY

DOC = Path(__file__).parents[2] / "docs" / "reference" / "checks.md"
MARKER = "<!-- Generated from here on by `uv run python -m tests.support.check_tables`. -->\n"
TEMPLATE = """
## Every check

A check that needs *audio* asks nothing of the agent. One that needs *words* reads them from the trace or
recognises them. A scenario can name a check marked ★.

| Check | Rule | Needs | Fails as | `value` |
|---|---|---|---|---|
{checks}
"""


def tables() -> str:
    checks = [
        f"| `{check.name}`{'★' * (check.name in TESTED_BY)} | {check.rule} | {check.needs} "
        f"| {', '.join(f'`{kind}`' for kind in check.kinds)} | {check.unit} |"
        for check in all_checks().values()
    ]
    return TEMPLATE.format(checks="\n".join(checks))


if __name__ == "__main__":
    DOC.write_text(DOC.read_text("utf-8").split(MARKER)[0] + MARKER + tables(), "utf-8")
