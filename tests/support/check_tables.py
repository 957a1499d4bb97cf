"""Writes the tables of docs/reference/checks.md: `uv run python -m tests.support.check_tables`."""

from pathlib import Path

from scenarios.checks.registry import all_checks
from scenarios.script.coherence import TESTED_BY
from scenarios.timeline.rules import Rule

DOC = Path(__file__).parents[2] / "docs" / "reference" / "checks.md"
MARKER = "<!-- Generated from here on by `uv run python -m tests.support.check_tables`. -->\n"
TEMPLATE = """
## Every check

A check that needs *audio* asks nothing of the agent. One that needs *words* reads them from the trace or
recognises them. A scenario can name a check marked ★ as its main one. *Control calls* are the few calls on a
clean line from which talkover [learns the agent's habits](timeline.md#control-calls).

| Check | Rule | Needs | Fails as | `value` |
|---|---|---|---|---|
{checks}

## What a scenario's main check needs

A scenario must contain a step that tests its main check. A `cut-in` step barges in, and a `take-turn` step
speaks once the agent has finished.

| Check | Needs |
|---|---|
{steps}

## The timeline's rules

A verdict's `rule` names what decided it. That is the check itself, or one of these findings about the agent's
speech.

| Rule | What was found |
|---|---|
{rules}
"""


def tables() -> str:
    checks = [
        f"| `{check.name}`{' ★' * (check.name in TESTED_BY)} | {check.rule} | {check.needs} "
        f"| {', '.join(f'`{kind}`' for kind in check.kinds)} | {check.unit} |"
        for check in all_checks().values()
    ]
    steps = [f"| `{name}` | {steps.wanted} |" for name, steps in TESTED_BY.items()]
    rules = [f"| `{rule}` | {rule.told.capitalize()} |" for rule in Rule]
    return TEMPLATE.format(checks="\n".join(checks), steps="\n".join(steps), rules="\n".join(rules))


if __name__ == "__main__":
    DOC.write_text(DOC.read_text("utf-8").split(MARKER)[0] + MARKER + tables(), "utf-8")
