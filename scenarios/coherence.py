"""What makes steps a test: each can be performed, and together they give the main check its evidence."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scenarios.checks.registry import CHECKS
from scenarios.lines import Place
from scenarios.steps import CutIn, Listen, Resume, Step, TakeTurn
from scenarios.words import holds


class Flaw(NamedTuple):
    place: Place
    cause: str
    fix: str


def out_of_order(steps: Sequence[Step]) -> Iterator[Flaw]:
    for index, (before, step) in enumerate(zip([None, *steps], steps, strict=False)):
        prompt = step.prompt if isinstance(step, CutIn | Listen) else None
        if isinstance(step, Resume) and not isinstance(before, TakeTurn):
            yield Flaw(("steps", index, "do"), "there is no turn to resume", "put a take-turn just before it")
        elif prompt == "same" and not isinstance(before, CutIn):
            cause = "the step before cuts into no prompt"
            yield Flaw(("steps", index, "prompt"), cause, "put a cut-in just before it, or remove this key")
        elif prompt == "greeting" and before:
            cause = "the greeting is over by this step"
            yield Flaw(("steps", index, "prompt"), cause, "make this the first step, or remove this key")


def nothing_to_judge(check: str, steps: Sequence[Step]) -> Iterator[Flaw]:
    tested_by = CHECKS[check].tested_by
    if tested_by and not any(map(tested_by.fits, steps)):
        cause = f"no step gives the check '{check}' anything to judge"
        yield Flaw(("check",), cause, f"add {tested_by.wanted}, or name another check")


def cues_not_in_prompt(steps: Sequence[Step]) -> Iterator[Flaw]:
    """Takes steps whose lines are filled in."""
    for index, step in enumerate(steps):
        cue = step.at if isinstance(step, CutIn) else None
        if cue and cue.word and cue.prompt and not holds(cue.prompt, cue.word):
            cause = f"the cue {cue.word[:80]!r} is not in its prompt"
            yield Flaw(("steps", index, "at"), cause, "spell the word as the prompt's text does")
