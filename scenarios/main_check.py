"""With no failure, the check that a scenario exists for decides, on the steps that it exists for."""

from collections.abc import Sequence
from dataclasses import replace

from scenarios.checks.remedies import vouch
from scenarios.checks.tools import deciding_verdict
from scenarios.expected import Prompt
from scenarios.model import Check
from scenarios.recording import HungUp, StepMissed
from scenarios.steps import CutIn, Resume, Step, TakeTurn
from scenarios.timeline.model import Timeline
from scenarios.verdict import Outcome, Verdict


def main_verdict(verdicts: Sequence[Verdict], timeline: Timeline) -> Verdict:
    """One judged try of each thing that the scenario tests is enough."""
    name, hearing = timeline.script.check, timeline.hearing
    if name in ("acts", "forbidden", "speakable"):
        return deciding_verdict(name, verdicts)
    passes = []
    for tries in _tries([verdict for verdict in verdicts if verdict.check == name], timeline):
        if passed := [verdict for verdict in tries if verdict.outcome is Outcome.PASS]:
            passes.append(max(passed, key=lambda verdict: verdict.value or 0))
            continue
        if any(end.by == "time-limit" for end in hearing.events(HungUp)):
            reason = "the call reached its time limit before it could be judged. Fix: raise limits.max_call_s"
        elif tries:
            return tries[-1]
        else:
            reason = (
                f"the call gave the check '{name}' nothing to judge. Fix: listen to it, and adjust the steps"
            )
        return Verdict(name, Outcome.INCONCLUSIVE, reason, 0, hearing.end_ms)
    if name == "stop" and timeline.script.unconfirmed and _drops_a_queue(timeline):
        fix = vouch(timeline.script, "draws several prompts in a row")
        reason = f"the agent stopped, but nothing shows that more prompts were queued. {fix}"
        return replace(passes[0], outcome=Outcome.INCONCLUSIVE, reason=reason)
    return passes[0]


def _tries(main: list[Verdict], timeline: Timeline) -> list[list[Verdict]]:
    """The main check's verdicts, in one list for each thing that must be shown."""
    script, lines = timeline.script, timeline.hearing.lines
    if script.check == "replies":
        # Not the replies to what the caller said only to draw a prompt.
        scripted_ms = {line.end_ms for line in lines if line.intent != "ask"}
        return [[verdict for verdict in main if verdict.start_ms in scripted_ms]]
    kinds = {
        index: kind for index, step in enumerate(script.steps) if (kind := _kind(script.check, index, step))
    }
    step_at = {at_ms: line.step for line in lines for at_ms in (line.end_ms, line.start_ms)}
    step_at |= {miss.at_ms: miss.step for miss in timeline.hearing.events(StepMissed)}
    return [
        [verdict for verdict in main if kinds.get(step_at[verdict.start_ms]) == kind]
        for kind in dict.fromkeys(kinds.values())
    ] or [main]


def _kind(check: Check, index: int, step: Step) -> tuple[object, ...] | None:
    """Steps of one kind are tries of one thing. None for a step that the check is not there for."""
    match check, step:
        case "stop", CutIn(is_aside=False):
            # An ordinary prompt shows nothing of a protected or a queued one, nor a hotword of other words.
            return step.protected, step.queued, bool(step.say) and step.under_hotword == "keep"
        case "fresh-reply", Resume(press=None):
            return (bool(step.sound),)
        case "heard", CutIn() | TakeTurn() | Resume() if step.expect.heard:
            return (index,)
    return None


def _drops_a_queue(timeline: Timeline) -> bool:
    return any(o.step.queued and o.expected.prompt is Prompt.STOPS for o in timeline.overlaps)
