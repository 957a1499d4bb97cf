"""What makes steps a test: each can be performed, and together they give the main check its evidence."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from scenarios.lines import Place
from scenarios.steps import CutIn, Listen, Resume, Step, TakeTurn
from scenarios.words import holds


class Flaw(NamedTuple):
    place: Place
    cause: str
    fix: str


def _interrupts(step: Step) -> bool:
    return isinstance(step, CutIn) and bool(step.say or step.press) and not step.backchannel


def _expects_of_reply(step: Step) -> bool:
    if isinstance(step, Listen):
        return False
    return bool(step.expect.reply_has or step.expect.reply_lacks or step.expect.moves_on)


_INTERRUPTION = _interrupts, "a cut-in with 'say' or 'press' that is no backchannel"
_TURN = (lambda step: isinstance(step, TakeTurn)), "a step with 'do: take-turn'"
# The checks that are not listed judge whatever the agent does.
_NEEDS: dict[str, tuple[Callable[[Step], bool], str]] = {
    "stop": _INTERRUPTION,
    "history": _INTERRUPTION,
    "replies": _TURN,
    "settles": _TURN,
    "acts": _TURN,
    "speakable": _TURN,
    "completes": (lambda step: isinstance(step, Listen), "a step with 'do: listen'"),
    "fresh-reply": (lambda step: isinstance(step, Resume), "a step with 'do: resume' after a take-turn"),
    "ignores": (
        lambda step: isinstance(step, CutIn) and not _interrupts(step),
        "a cut-in with 'sound', 'bystander' or 'backchannel: true'",
    ),
    "patience": (
        lambda step: isinstance(step, CutIn) and bool(step.say) and not step.backchannel,
        "a cut-in with 'say' that is no backchannel",
    ),
    "waits": (
        lambda step: isinstance(step, TakeTurn) and len(step.say) > 1,
        "a take-turn whose 'say' lists two or more parts",
    ),
    "heard": (
        lambda step: not isinstance(step, Listen) and step.expect.heard,
        "'expect: {heard: true}' to a step",
    ),
    "recovers": (_expects_of_reply, "'reply_has', 'reply_lacks' or 'moves_on' to a step's 'expect'"),
    "audio-path": (
        lambda step: isinstance(step, TakeTurn) and bool(step.expect.reply_has),
        "a take-turn with the reply's known text in 'expect.reply_has'",
    ),
}


def out_of_order(steps: Sequence[Step]) -> Iterator[Flaw]:
    for index, (before, step) in enumerate(zip([None, *steps], steps, strict=False)):
        prompt = step.prompt if isinstance(step, CutIn) else None
        if isinstance(step, Resume) and not isinstance(before, TakeTurn):
            yield Flaw(("steps", index, "do"), "there is no turn to resume", "put a take-turn just before it")
        elif prompt == "same" and not isinstance(before, CutIn):
            cause = "the step before cuts into no prompt"
            yield Flaw(("steps", index, "prompt"), cause, "put a cut-in just before it, or remove this key")
        elif prompt == "greeting" and before:
            cause = "the greeting is over by this step"
            yield Flaw(("steps", index, "prompt"), cause, "make this the first step, or remove this key")


def unfed(check: str, steps: Sequence[Step]) -> Iterator[Flaw]:
    feeds, needed = _NEEDS.get(check, (lambda _: True, "a step"))
    if not any(map(feeds, steps)):
        cause = f"no step gives the check '{check}' anything to judge"
        yield Flaw(("check",), cause, f"add {needed}, or name another check")


def lost_cues(steps: Sequence[Step]) -> Iterator[Flaw]:
    """Takes steps whose lines are filled in."""
    for index, step in enumerate(steps):
        cue = step.at if isinstance(step, CutIn) else None
        if cue and cue.word and cue.prompt and not holds(cue.prompt, cue.word):
            cause = f"the cue {cue.word[:80]!r} is not in its prompt"
            yield Flaw(("steps", index, "at"), cause, "spell the word as the prompt's text does")
