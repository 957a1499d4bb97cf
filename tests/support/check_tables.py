"""Writes the tables of docs/checks.md from the registry: `uv run python -m tests.support.check_tables`."""

from pathlib import Path

from scenarios.checks.registry import all_checks
from scenarios.script.coherence import TESTED_BY
from scenarios.timeline.rules import Rule

DOC = Path(__file__).parents[2] / "docs" / "checks.md"
MARKER = "<!-- Generated from here on by `uv run python -m tests.support.check_tables`. -->\n"


def tables() -> str:
    checks = [
        f"| `{check.name}`{' ★' * (check.name in TESTED_BY)} | {check.rule} | {check.needs} "
        f"| {', '.join(f'`{kind}`' for kind in check.kinds)} | {check.unit} |"
        for check in all_checks().values()
    ]
    steps = [f"| `{name}` | {steps.wanted} |" for name, steps in TESTED_BY.items()]
    rules = [f"| `{rule}` | {rule.told.capitalize()} |" for rule in Rule]
    return "\n".join(
        [
            *(
                "",
                "## Every check",
                "",
                "| Check | Rule | Needs | Fails as | `value` |",
                "|---" * 5 + "|",
                *checks,
            ),
            *("", "## What a scenario's own check needs", "", "| Check | Needs |", "|---|---|", *steps),
            *("", "## The timeline's rules", "", "| Rule | What was found |", "|---|---|", *rules, ""),
        ]
    )


if __name__ == "__main__":
    DOC.write_text(DOC.read_text("utf-8").split(MARKER)[0] + MARKER + tables(), "utf-8")
