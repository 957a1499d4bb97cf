"""A call with no failure passes only if it showed all that its scenario is meant to test."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from scenarios.checks.registry import CHECKS
from scenarios.checks.remedies import more_time, set_lines
from scenarios.checks.tools import deciding_verdict
from scenarios.expected import Prompt
from scenarios.recording import HungUp, StepMissed
from scenarios.steps import Listen
from scenarios.timeline.account import Part
from scenarios.timeline.model import Timeline
from scenarios.verdict import Outcome, Verdict

_TIME_LIMIT = "the call reached its time limit before it could be judged"


def main_verdict(verdicts: Sequence[Verdict], timeline: Timeline) -> Verdict:
    """The scenario's own check must pass on each step that is there for it, with no doubt anywhere."""
    if not timeline.route.scripted:
        return _of_real_call(verdicts, timeline)
    found = _by_main_check(verdicts, timeline)
    if found.outcome is not Outcome.PASS:
        return found
    if doubt := next((verdict for verdict in verdicts if verdict.doubtful), None):
        return doubt
    return _unjudged(timeline, lack) if (lack := next(_lacks(timeline), None)) else found


def _of_real_call(verdicts: Sequence[Verdict], timeline: Timeline) -> Verdict:
    """It was not made to test anything, so one stop is all that it can be asked to show."""
    judged = [verdict for verdict in verdicts if verdict.check != "echo"]
    if judged:
        return min(judged, key=lambda verdict: (verdict.outcome is not Outcome.PASS, verdict.start_ms))
    if timeline.hearing.lines and timeline.hearing.sounds:
        return _unjudged(timeline, "the caller never spoke over the agent")
    side = "agent" if timeline.hearing.lines else "caller"
    return _unjudged(timeline, f"no speech was found on the {side}'s channel")


def _by_main_check(verdicts: Sequence[Verdict], timeline: Timeline) -> Verdict:
    name = timeline.script.check
    if name in ("acts", "forbidden", "speakable"):
        return deciding_verdict(name, verdicts)
    passes = []
    for tries in _tries([verdict for verdict in verdicts if verdict.check == name], timeline):
        if passed := [verdict for verdict in tries if verdict.outcome is Outcome.PASS]:
            passes.append(max(passed, key=lambda verdict: verdict.value or 0))
        elif tries and not _ran_out(timeline):
            return tries[-1]
        else:
            lack = (
                f"the call gave the check '{name}' nothing to judge. Fix: listen to it, and adjust the steps"
            )
            return _unjudged(timeline, next(_lacks(timeline), lack))
    if name == "stop" and timeline.script.unconfirmed and _drops_a_queue(timeline):
        fix = set_lines(timeline, "draws several prompts in a row")
        reason = f"the agent stopped, but nothing shows that more prompts were queued. {fix}"
        return replace(passes[0], outcome=Outcome.INCONCLUSIVE, reason=reason)
    return max(passes, key=lambda verdict: verdict.value or 0)


def _tries(main: list[Verdict], timeline: Timeline) -> list[list[Verdict]]:
    """The main check's verdicts, in one list for each step that must be shown."""
    script, lines = timeline.script, timeline.hearing.lines
    if script.check == "replies":
        # Not the replies to what the caller said only to get a prompt.
        scripted_ms = {line.end_ms for line in lines if line.intent != "ask"}
        return [[verdict for verdict in main if verdict.start_ms in scripted_ms]]
    tested_by = CHECKS[script.check].tested_by
    if tested_by is None or not tested_by.each:
        return [main]
    missed = {miss.at_ms: miss.step for miss in timeline.hearing.events(StepMissed)}

    def step_of(verdict: Verdict) -> int | None:
        begun = (line.step for line in reversed(lines) if line.start_ms <= verdict.start_ms)
        return missed.get(verdict.start_ms, next(begun, None))

    steps = [index for index, step in enumerate(script.steps) if tested_by.fits(step)]
    return [[verdict for verdict in main if step_of(verdict) == index] for index in steps] or [main]


def _lacks(timeline: Timeline) -> Iterator[str]:
    """What every scenario needs to have happened."""
    hearing = timeline.hearing
    made = {line.step for line in hearing.lines if line.intent != "ask"}
    missed = {miss.step for miss in hearing.events(StepMissed)}
    for index, step in enumerate(timeline.script.steps):
        if index in missed if isinstance(step, Listen) else index not in made:
            yield f"the caller never came to step {index + 1} ({step.do}). Fix: listen to the call"
    # With kill_on_barge_in false, a line is answered once the prompt has played.
    taken = {
        each.line
        for each in timeline.overlaps
        if each.expected.taken and (each.cut_ms is not None or not timeline.rules.kill_on_barge_in)
    }
    replies = (
        reply
        for line, reply in timeline.replies.items()
        if reply.owed or line in taken or line.intent in ("ask", "turn")
    )
    if not any(each.part is Part.REPLY for reply in replies for each in reply.utterances):
        yield "the agent never answered, so nothing shows that it can hear. Fix: listen to the call"


def _ran_out(timeline: Timeline) -> bool:
    return any(end.by == "time-limit" for end in timeline.hearing.events(HungUp))


def _unjudged(timeline: Timeline, reason: str) -> Verdict:
    reason = f"{_TIME_LIMIT}. {more_time(timeline)}" if _ran_out(timeline) else reason
    return Verdict(timeline.script.check, Outcome.INCONCLUSIVE, reason, 0, timeline.hearing.end_ms)


def _drops_a_queue(timeline: Timeline) -> bool:
    return any(o.step.queued and o.expected.prompt is Prompt.STOPS for o in timeline.overlaps)
