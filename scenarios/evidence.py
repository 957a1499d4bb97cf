"""Everything that checks read, worked out once per call."""

from collections.abc import Sequence

from scenarios.endings import judge_endings
from scenarios.hearing import Hearing
from scenarios.model import Rules, Script
from scenarios.overlap import follow_overlap
from scenarios.recording import Recording, StepMissed


class Evidence:
    def __init__(self, recording: Recording, script: Script, rules: Rules, controls: Sequence[Recording]):
        self.script = script
        self.rules = rules
        self.hearing = Hearing(recording, rules.limits.audible_dbfs)
        self.controls = [Hearing(control, rules.limits.audible_dbfs) for control in controls]
        self.endings = judge_endings(self.hearing, self.controls)
        self.overlaps = [
            follow_overlap(self.hearing, self.endings, line, rules)
            for line in self.hearing.lines
            if line.intent in ("cut-in", "key")
        ]

    def missed(self, do: str) -> list[StepMissed]:
        """The steps of one kind that the caller had to give up."""
        return [miss for miss in self.hearing.events(StepMissed) if self.script.steps[miss.step].do == do]
