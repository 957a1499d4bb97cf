"""What a user can do about a verdict that lacks its evidence."""

from scenarios.model import Script
from scenarios.timeline.overlaps import Fate, Interruption

LONGER_PROMPT = "Fix: set agent.dialogue.ask_for_long_answer to something that it answers at length"
NOTHING_TO_CUT = f"no prompt was long enough to cut into. {LONGER_PROMPT}"
SUPPRESSED = (
    "the path's echo control removed much of the caller's line while the agent spoke. "
    "Fix: add repeats, or use a louder persona or a preset with less echo"
)
PROTECTED = (
    "the trace says that the prompt was protected, so nothing was tested. "
    "Fix: set agent.dialogue.ask_for_long_answer to something whose answer may be interrupted"
)
NOT_JUDGED = {
    Fate.SUPPRESSED: SUPPRESSED,
    Fate.LANDED_IN_PAUSE: "the caller cut in just as the agent paused. Fix: add repeats, or change cut_in_ms",
    Fate.ENDED_ANYWAY: f"the prompt would have ended within the limit anyway. {LONGER_PROMPT}",
    Fate.CUT_UNHEARD: "the agent stopped before the caller's voice could reach it. Fix: add repeats",
    Fate.UNCLEAR: (
        "the agent fell silent in time, but nothing shows that it was cut short: "
        f"the prompt may have paused or ended anyway. {LONGER_PROMPT}"
    ),
}


def why_not_judged(overlap: Interruption) -> str:
    reason = NOT_JUDGED[overlap.fate]
    if overlap.step.prompt == "greeting":
        return reason.replace(LONGER_PROMPT, "Fix: test with a longer greeting, or leave this scenario out")
    return reason


def send(what: str) -> str:
    return f"Fix: have the agent send {what} to its trace_url"


def vouch(script: Script, effect: str = "fits the agent") -> str:
    names = " and ".join(f"agent.dialogue.lines.{name}" for name in script.unconfirmed)
    return f"Fix: set {names} to something that {effect}"
