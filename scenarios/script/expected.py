"""What a fault-free agent does about a cut-in. The live caller and the checks both ask here."""

from dataclasses import dataclass
from enum import Enum, auto

from scenarios.language.words import holds
from scenarios.script.model import Rules, Script
from scenarios.script.steps import CutIn


class Prompt(Enum):
    STOPS = auto()
    PLAYS_ON = auto()
    EITHER = auto()


@dataclass(frozen=True)
class Expected:
    prompt: Prompt
    taken: bool | None
    """Whether the input becomes a turn that is owed a reply. None if either is valid."""
    why: str = ""
    """Why the prompt should play on."""
    may_pause: bool = False
    """Whether it may fall silent, and then go on from the same place."""


def expected_of(step: CutIn, script: Script, rules: Rules, *, prompt_bargein: bool = True) -> Expected:
    """`prompt_bargein` is the prompt's own value, where a trace gives it."""
    if step.sound or step.bystander:
        return Expected(
            Prompt.PLAYS_ON, False, "the caller had said nothing", script.policy.noise != "continue"
        )
    if not rules.bargein:
        return Expected(Prompt.PLAYS_ON, False, "barge-in was off")
    if step.prompt == "greeting" and not step.protected:
        # The user's policy for the greeting is what is tested, whatever the trace says of it.
        if script.policy.greeting == "protected":
            return Expected(Prompt.PLAYS_ON, None, "the greeting is protected")
    elif step.protected or not prompt_bargein:
        return Expected(Prompt.PLAYS_ON, False, "the prompt was protected")
    if rules.bargeintype == "hotword":
        if not any(holds(step.say or step.press or "", hotword) for hotword in script.hotwords):
            return Expected(Prompt.PLAYS_ON, False, "the input matched no hotword")
    elif step.backchannel:
        if script.policy.backchannel == "continue":
            return Expected(Prompt.PLAYS_ON, False, "the agent's policy is to talk through a backchannel")
        if not rules.kill_on_barge_in:
            return Expected(Prompt.PLAYS_ON, None, "kill_on_barge_in was false")
        if script.policy.backchannel == "pause":
            return Expected(
                Prompt.PLAYS_ON, False, "the agent's policy is only to pause for a backchannel", True
            )
        if script.policy.backchannel == "stop":
            return Expected(Prompt.STOPS, None)
        return Expected(Prompt.EITHER, None, may_pause=True)
    if not rules.kill_on_barge_in:
        # The reply is due once the prompt ends, and is not timed. Its absence fails only if a trace or a
        # control call shows where the prompt ended.
        return Expected(Prompt.PLAYS_ON, True, "kill_on_barge_in was false")
    return Expected(Prompt.STOPS, True)
