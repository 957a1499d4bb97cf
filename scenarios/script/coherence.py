"""What makes steps a test: each can be performed, and together they give the main check its evidence."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scenarios.language.words import holds
from scenarios.script.steps import CutIn, Listen, Place, Resume, Step, TakeTurn


@dataclass(frozen=True)
class TestedBy:
    """The steps that give a check something to judge."""

    fits: Callable[[Step], bool]
    wanted: str
    each: bool = True
    """Whether each such step must pass, and not only one of them."""


def _interrupts(step: Step) -> bool:
    return isinstance(step, CutIn) and not step.is_aside


def _expects_of_reply(step: Step) -> bool:
    expect = None if isinstance(step, Listen) else step.expect
    return bool(expect and (expect.reply_has or expect.reply_lacks or expect.moves_on))


_ANY = TestedBy(lambda _: True, "a step", each=False)
_TURN = TestedBy(lambda step: isinstance(step, TakeTurn), "a step with 'do: take-turn'", each=False)
_INTERRUPTION = TestedBy(_interrupts, "a cut-in with 'say' or 'press' that is no backchannel")
TESTED_BY = {
    "patience": TestedBy(
        lambda step: _interrupts(step) and isinstance(step, CutIn) and bool(step.say),
        "a cut-in with 'say' that is no backchannel",
    ),
    "stop": _INTERRUPTION,
    "ignores": TestedBy(
        lambda step: isinstance(step, CutIn) and step.is_aside,
        "a cut-in with 'sound', 'bystander' or 'backchannel: true'",
    ),
    "completes": TestedBy(lambda step: isinstance(step, Listen), "a step with 'do: listen'", each=False),
    "waits": TestedBy(
        lambda step: isinstance(step, TakeTurn) and len(step.say) > 1,
        "a take-turn whose 'say' lists two or more parts",
    ),
    "fresh-reply": TestedBy(
        lambda step: isinstance(step, Resume) and not step.press,
        "a step with 'do: resume' and 'say' or 'sound', after a take-turn",
    ),
    "replies": _TURN,
    "playback": _ANY,
    "audio-path": TestedBy(
        lambda step: isinstance(step, TakeTurn) and bool(step.expect.reply_has),
        "a take-turn with the reply's known text in 'expect.reply_has'",
        each=False,
    ),
    "heard": TestedBy(
        lambda step: not isinstance(step, Listen) and step.expect.heard,
        "'expect: {heard: true}' to a step",
    ),
    "no-phantom-turn": _ANY,
    "recovers": TestedBy(_expects_of_reply, "'reply_has', 'reply_lacks' or 'moves_on' to a step's 'expect'"),
    "history": _INTERRUPTION,
    "settles": _TURN,
    "state": _ANY,
    "acts": _TURN,
    "forbidden": _ANY,
    "speakable": _TURN,
}
"""The checks that a scenario can exist for, each with the steps that it needs."""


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
    tested_by = TESTED_BY.get(check)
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
