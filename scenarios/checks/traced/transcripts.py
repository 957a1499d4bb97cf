"""What the caller said in an audio call, beside what the agent wrote down."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jiwer

from scenarios.checks.traced.reading import Input, events, inputs, transcripts_of
from scenarios.language.base import Language
from scenarios.language.identifiers import undoubled
from scenarios.language.matching import spoken
from scenarios.record.recording import Recording
from scenarios.record.trace import Transcript
from scenarios.script.model import Rules, Script
from scenarios.script.steps import CutIn
from scenarios.timeline.model import Timeline


class Transcribed(NamedTuple):
    said: str
    heard: str


def transcribed(recording: Recording, script: Script, rules: Rules) -> list[Transcribed]:
    return list(transcribed_in(Timeline(recording, script, rules)))


def transcribed_in(timeline: Timeline) -> Iterator[Transcribed]:
    """Each turn that the agent was meant to take. There are none if it reports no transcripts."""
    if not events(timeline, Transcript):
        return
    for given in inputs(timeline):
        # A trace that breaks off says nothing of the lines after it.
        if _is_owed(timeline, given) and timeline.trace[-1].time_ms >= given.end_ms:
            found = transcripts_of(timeline, given)
            pieces = [each for each in found if each.final or each is found[-1]]
            yield Transcribed(given.text, " ".join(piece.text for piece in pieces).strip())


def count_word_errors(
    turns: Sequence[Transcribed], language: Language
) -> tuple[int, int] | tuple[None, None]:
    """The words said, and the substitutions, deletions and insertions. Each digit is a word."""
    pairs = [
        (said, _normalised(turn.heard, language))
        for turn in turns
        if (said := _normalised(turn.said, language))
    ]
    if not pairs or not language.is_whole:
        return None, None
    found = jiwer.process_words([said for said, _ in pairs], [heard for _, heard in pairs])
    wrong = found.substitutions + found.deletions
    return found.hits + wrong, wrong + found.insertions


def _normalised(text: str, language: Language) -> str:
    return " ".join(undoubled(spoken(text, language), language))


def _is_owed(timeline: Timeline, given: Input) -> bool:
    if given.is_key or (isinstance(given.step, CutIn) and given.step.recording):
        return False
    if given.overlap:
        return bool(given.overlap.expected.taken)
    return not timeline.hearing.audible_between(given.start_ms, given.end_ms)
