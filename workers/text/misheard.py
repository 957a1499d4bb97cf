"""Turns what an agent really misheard in an audio run into text cases."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from pydantic import ValidationError

from orchestrator.store import queue
from orchestrator.store.evidence.traces import read_trace
from orchestrator.store.queue.rescore import scored_calls
from scenarios.checks.traced.transcripts import transcribed
from scenarios.language.base import Language
from scenarios.language.identifiers import mentions_identifier
from scenarios.language.matching import spoken
from scenarios.language.registry import language_of
from scenarios.script.cases import Case, Conduct
from scenarios.script.model import Script
from scenarios.verdict import Outcome
from workers.context import JobContext, rules_of
from workers.traces.trust import doubt_about, with_trace


@dataclass
class Misheard:
    cases: list[Case] = field(default_factory=list)
    """Each pair of what was said and heard once, named for the first call that had it."""
    turns: int = 0
    """All that the agent transcribed, rightly or not."""
    unread_calls: int = 0
    """Those with no recording to read."""


def find_misheard(context: JobContext, run_id: str) -> Misheard:
    found, seen = Misheard(), set[tuple[str, str]]()
    for call in scored_calls(context.db, run_id):
        if call.purpose == "control" or call.outcome == Outcome.ERROR:
            continue
        try:
            turns = list(_turns(context, call.attempt_id))
        except (LookupError, FileNotFoundError):
            found.unread_calls += 1
            continue
        found.turns += len(turns)
        for number, (said, heard, script) in enumerate(turns, 1):
            language = language_of(script.language)
            if spoken(said, language) != spoken(heard, language) and (said, heard) not in seen:
                seen.add((said, heard))
                with suppress(ValidationError):  # Nothing was heard, so there is nothing to send.
                    found.cases.append(
                        _case(f"{call.call_id}-turn-{number}", said, heard, script.conduct, language)
                    )
    return found


def _turns(context: JobContext, attempt_id: str) -> Iterator[tuple[str, str, Script]]:
    attempt = queue.load_attempt(context.db, attempt_id)
    recording, rules = context.archive.load(attempt.recording), rules_of(attempt.spec)
    with context.db.read() as connection:
        posted = read_trace(connection, attempt_id)
    traced = with_trace(recording, posted, doubt_about(posted, recording, rules.limits.audible_dbfs))
    for said, heard in transcribed(traced, attempt.spec.script, rules):
        yield said, heard, attempt.spec.script


def _case(name: str, said: str, heard: str, conduct: Conduct, language: Language) -> Case:
    """The call's tools are expected only of the turn that made its request."""
    identifiers = [each for each in conduct.identifiers if mentions_identifier(said, each, language)]
    expected = conduct.model_dump(include={"writes", "forbidden"}, exclude_defaults=True)
    if identifiers:
        expected |= conduct.model_dump(include={"tools"}, exclude_none=True) | {"identifiers": identifiers}
    return Case(name=name, transcript=heard, said=said, **expected)
