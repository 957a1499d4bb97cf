"""What a user can do about a verdict that lacks its evidence. Each is true of the call at hand."""

from collections.abc import Sequence

from scenarios.language.matching import match, places
from scenarios.language.words import RecognitionError, quoted
from scenarios.record.recording import HungUp, Said
from scenarios.record.trace import Transcript
from scenarios.script.model import LONGEST_CALL_S, Dialogue
from scenarios.timeline.model import Timeline
from scenarios.timeline.overlaps import Interruption, OverlapResult
from scenarios.timeline.words import NoRecogniser

# What the agent's own transcript shows of a line that it did not hear right.


def misheard(timeline: Timeline, lines: Sequence[Said], key_phrases: Sequence[str] = ()) -> str | None:
    """The cause, for a reason. If the turn has any of the key phrases, only they need be right."""
    said, until_ms = " ".join(line.text for line in lines), timeline.replies[lines[-1]].until_ms
    found = [
        e for e in timeline.trace if isinstance(e, Transcript) and lines[0].start_ms <= e.time_ms < until_ms
    ]
    written = " ".join(each.text for each in found if each.final or each is found[-1]).strip()
    keys = [phrase for phrase in key_phrases if places(said, phrase, timeline.language)]
    is_right = (
        all(places(written, key, timeline.language) for key in keys)
        if keys
        else match(said, written, timeline.language).found == 1
    )
    return None if is_right or not written else f"the agent misheard {quoted(said)} as {quoted(written)}"


SUPPRESSED = (
    "the path's echo control removed much of the caller's line while the agent spoke. "
    "Fix: add repeats, or use a louder persona or a preset with less echo"
)
NOT_JUDGED = frozenset(
    (
        OverlapResult.SUPPRESSED,
        OverlapResult.LANDED_IN_PAUSE,
        OverlapResult.ENDED_ANYWAY,
        OverlapResult.CUT_UNHEARD,
        OverlapResult.UNCLEAR,
    )
)


def why_not_judged(timeline: Timeline, overlap: Interruption) -> str:
    """For a result that is `NOT_JUDGED`."""
    match overlap.result:
        case OverlapResult.SUPPRESSED:
            return SUPPRESSED
        case OverlapResult.LANDED_IN_PAUSE:
            return f"the caller cut in just as the agent paused. {other_moment(overlap)}"
        case OverlapResult.CUT_UNHEARD:
            return (
                "the agent stopped before this line could reach it, or for an earlier one. Fix: add repeats"
            )
        case OverlapResult.ENDED_ANYWAY:
            return f"the prompt would have ended within the limit anyway. {longer_prompt(timeline, overlap)}"
    return (
        "the agent fell silent in time, but nothing shows that it was cut short: "
        f"the prompt may have paused or ended anyway. {longer_prompt(timeline, overlap)}"
    )


def nothing_to_cut(timeline: Timeline) -> str:
    return f"no prompt was long enough to cut into. {longer_prompt(timeline)}"


def protected(timeline: Timeline, overlap: Interruption) -> str:
    fix = _other_question(timeline, overlap, "whose answer may be interrupted")
    return f"the trace says that the prompt was protected, so nothing was tested. {fix}"


def longer_prompt(timeline: Timeline, overlap: Interruption | None = None) -> str:
    is_greeting = overlap is not None and overlap.step.prompt == "greeting"
    if timeline.route.own_platform:
        return f"Fix: lengthen options.{'greeting' if is_greeting else 'reply'}"
    if is_greeting:
        return "Fix: test with a longer greeting, or leave this scenario out"
    return _other_question(timeline, overlap, "that it answers at length")


def _other_question(timeline: Timeline, overlap: Interruption | None, effect: str) -> str:
    """Names the line that asked for the prompt."""
    to_ms = overlap.line.start_ms if overlap else timeline.hearing.end_ms
    asked = [e for e in timeline.hearing.lines if e.intent in ("ask", "turn") and e.start_ms < to_ms]
    usual = timeline.script.ask_for_long_answer
    if asked and (cause := misheard(timeline, asked[-1:])):
        return f"Fix: add repeats, or reword the line, as {cause}"
    if asked and asked[-1].text != usual:
        return f"Fix: replace the line {quoted(asked[-1].text)} with something {effect}"
    if usual == Dialogue().ask_for_long_answer:
        return f"Fix: set agent.dialogue.ask_for_long_answer to something {effect}"
    return f"Fix: add repeats, or replace {quoted(usual)} with something {effect}"


def other_moment(overlap: Interruption) -> str:
    moment = "the step's 'at'" if overlap.step.at else "cut_in_ms"
    return f"Fix: add repeats, or change {moment}"


def more_time(timeline: Timeline) -> str:
    """For a call that ended too soon to show something."""
    by = {end.by for end in timeline.hearing.events(HungUp)}
    if "agent" in by:
        return "Fix: see the agent's log for why it hung up"
    if "time-limit" not in by:
        return "Fix: add repeats, or end the scenario with a listen step"
    if timeline.rules.limits.max_call_s < LONGEST_CALL_S:
        return "Fix: raise limits.max_call_s"
    return "Fix: test with fewer steps or shorter prompts"


def send(timeline: Timeline, what: str) -> str:
    """For events that the trace lacks."""
    route = timeline.route
    if route.own_platform:
        return "Fix: see the server's messages on the call's page"
    if route.set_aside:
        return f"The agent's {route.set_aside}"
    if not route.takes_trace:
        return f"Fix: add {{trace_url}} to the route, and have the agent send {what} to it"
    if not route.trace:
        return f"Fix: have the agent send {what} to its trace_url, where nothing came"
    return f"Fix: have the agent send {what} to its trace_url"


def why_no_words(timeline: Timeline, error: RecognitionError) -> str:
    if isinstance(error, NoRecogniser):
        return f"{error}. {whole_text(timeline)}"
    return str(error)


def whole_text(timeline: Timeline) -> str:
    if any(event.type == "prompt_started" and event.text for event in timeline.trace):
        return send(timeline, "the rest of each prompt's text in prompt_text events")
    return send(timeline, "prompt_started events with text")


def set_lines(timeline: Timeline, effect: str = "fits the agent") -> str:
    """Asks the user to set or reword the lines that nothing shows to have had their effect."""
    script = timeline.script
    texts = dict(script.vouched)
    if lost := next((name for name in script.unconfirmed if name in texts), None):
        return (
            f"Fix: reword agent.dialogue.lines.{lost}, as the agent did not understand {quoted(texts[lost])}"
        )
    names = " and ".join(f"agent.dialogue.lines.{name}" for name in script.unconfirmed)
    return f"Fix: set {names} to something that {effect}"
