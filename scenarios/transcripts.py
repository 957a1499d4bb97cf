"""What the caller said in an audio call, beside what the agent wrote down."""

from typing import NamedTuple

from scenarios.checks.traced.reading import inputs, transcripts_of
from scenarios.evidence import Evidence
from scenarios.model import Rules, Script
from scenarios.recording import Recording
from scenarios.trace import Transcript


class Transcribed(NamedTuple):
    said: str
    heard: str


def transcribed(recording: Recording, script: Script, rules: Rules) -> list[Transcribed]:
    """Each turn that the agent was meant to take. There are none if it reports no transcripts."""
    if not any(isinstance(event, Transcript) for event in recording.trace):
        return []
    evidence = Evidence(recording, script, rules)
    return [
        Transcribed(given.text, " ".join(t.text for t in transcripts_of(evidence, given) if t.final))
        for given in inputs(evidence)
        if not given.is_key and (given.overlap is None or given.overlap.expected.taken)
    ]
