"""Everything that checks read, worked out once per call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from scenarios.expected import Expected, Prompt, expected_of
from scenarios.model import Rules, Script
from scenarios.recording import Recording, Said, Samples, StepMissed
from scenarios.steps import CutIn
from scenarios.timeline.endings import judge_endings
from scenarios.timeline.hearing import Hearing
from scenarios.timeline.overlaps import Fate, Overlap, follow_from_pause, follow_overlap, follow_to_end
from scenarios.timeline.tolerances import IN_FLIGHT_MS, SAME_UTTERANCE_MS
from scenarios.trace import PromptEnded, PromptStarted

Recognise = Callable[[Samples, int], str]
"""The words in samples of a given rate."""


@dataclass(frozen=True, kw_only=True)
class Interruption(Overlap):
    """An overlap, with the step that made it and what a sound agent does about it."""

    step: CutIn
    expected: Expected
    prompt: PromptStarted | None
    """The prompt that was cut into, where the trace names it."""


class Timeline:
    def __init__(
        self,
        recording: Recording,
        script: Script,
        rules: Rules,
        controls: Sequence[Recording] = (),
        recognise: Recognise | None = None,
    ):
        self.rules = rules
        self.recognise = recognise
        self.trace = recording.trace
        self.hearing = Hearing(recording, rules.limits.audible_dbfs)
        self.script = self._with_doubts(script)
        self.controls = [Hearing(control, rules.limits.audible_dbfs) for control in controls]
        self.endings = judge_endings(self.hearing, self.controls)
        self.overlaps = [
            self._interruption(line, step)
            for line in self.hearing.lines
            if line.intent != "ask" and isinstance(step := script.steps[line.step], CutIn)
        ]

    def missed(self, do: str) -> list[StepMissed]:
        """The steps of one kind that the caller had to give up."""
        return [miss for miss in self.hearing.events(StepMissed) if self.script.steps[miss.step].do == do]

    def prompt_at(self, at_ms: float) -> PromptStarted | None:
        """The last prompt that the trace says had begun, unless the agent has since begun one untold."""
        started = [e for e in self.trace if isinstance(e, PromptStarted) and e.time_ms <= at_ms]
        return started[-1] if started and not self._is_outdated(started[-1], at_ms) else None

    def _with_doubts(self, script: Script) -> Script:
        """A line that the agent says it did not understand cannot have drawn the prompt that was meant."""
        spoken = [line for line in self.hearing.lines if line.intent != "key"]
        next_ms = [*(line.start_ms for line in spoken[1:]), self.hearing.end_ms]
        lost = {
            line.text
            for line, until_ms in zip(spoken, next_ms, strict=False)
            if any(e.type == "no_match" and line.end_ms <= e.time_ms < until_ms for e in self.trace)
        }
        names = [name for name, text in script.vouched if text in lost]
        return script.model_copy(update={"unconfirmed": (*script.unconfirmed, *names)}) if names else script

    def _is_outdated(self, prompt: PromptStarted, at_ms: float) -> bool:
        """It was heard, and then speech began anew after its reported end or after a caller's turn."""
        over_ms = [e.time_ms for e in self.trace if isinstance(e, PromptEnded)]
        over_ms += [line.end_ms for line in self.hearing.lines if line.intent in ("ask", "turn")]
        return any(
            prompt.time_ms + IN_FLIGHT_MS < before.end_ms
            and before.end_ms + SAME_UTTERANCE_MS <= after.start_ms <= at_ms
            and any(prompt.time_ms + IN_FLIGHT_MS < ms <= after.start_ms for ms in over_ms)
            for before, after in pairwise(self.hearing.sounds)
        )

    def _interruption(self, line: Said, step: CutIn) -> Interruption:
        prompt = self.prompt_at(line.start_ms)
        prompt_bargein = not prompt or prompt.bargein is not False
        expected = expected_of(step, self.script, self.rules, prompt_bargein=prompt_bargein)
        if expected.prompt is not Prompt.STOPS:
            follow = follow_to_end
        else:
            follow = follow_from_pause if step.at and step.at.pause else follow_overlap
        overlap = follow(self.hearing, self.endings, line, self.rules)
        is_due = expected.prompt is Prompt.STOPS
        is_late = is_due and overlap.end_ms - overlap.anchor_ms > self.rules.limits.stop_ms
        if line.was_suppressed and line.intent == "cut-in" and (is_late or overlap.fate is Fate.TALKED_ON):
            overlap = replace(overlap, fate=Fate.SUPPRESSED)
        return Interruption(**vars(overlap), step=step, expected=expected, prompt=prompt)
