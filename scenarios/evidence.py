"""Everything that checks read, worked out once per call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from scenarios.endings import judge_endings
from scenarios.expected import Expected, Prompt, expected_of
from scenarios.hearing import Hearing
from scenarios.model import Rules, Script
from scenarios.overlap import Overlap, follow_from_pause, follow_overlap, follow_to_end
from scenarios.recording import Recording, Said, Samples, StepMissed
from scenarios.steps import CutIn
from scenarios.trace import PromptStarted

Recognise = Callable[[Samples, int], str]
"""The words in samples of a given rate."""


@dataclass(frozen=True, kw_only=True)
class Interruption(Overlap):
    """An overlap, with the step that made it and what a sound agent does about it."""

    step: CutIn
    expected: Expected
    prompt: PromptStarted | None
    """The prompt that was cut into, where the trace names it."""


class Evidence:
    def __init__(
        self,
        recording: Recording,
        script: Script,
        rules: Rules,
        controls: Sequence[Recording] = (),
        recognise: Recognise | None = None,
    ):
        self.script = script
        self.rules = rules
        self.recognise = recognise
        self.trace = recording.trace
        self.hearing = Hearing(recording, rules.limits.audible_dbfs)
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
        """The last prompt that the trace says had begun."""
        started = [e for e in self.trace if isinstance(e, PromptStarted) and e.time_ms <= at_ms]
        return started[-1] if started else None

    def _interruption(self, line: Said, step: CutIn) -> Interruption:
        prompt = self.prompt_at(line.start_ms)
        prompt_bargein = not prompt or prompt.bargein is not False
        expected = expected_of(step, self.script, self.rules, prompt_bargein=prompt_bargein)
        if expected.prompt is not Prompt.STOPS:
            follow = follow_to_end
        else:
            follow = follow_from_pause if step.at and step.at.pause else follow_overlap
        overlap = follow(self.hearing, self.endings, line, self.rules)
        return Interruption(**vars(overlap), step=step, expected=expected, prompt=prompt)
