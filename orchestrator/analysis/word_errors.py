"""A run's word error rate for each persona, preset and codec."""

from dataclasses import dataclass

from sqlalchemy import Connection, func, select

from orchestrator.analysis.axes import measured_in
from orchestrator.store.tables import calls


@dataclass(frozen=True)
class WordErrorRate:
    by: str
    value: str
    calls: int
    words: int
    errors: int
    rate: float
    """Over all the words together, so a long call counts for more. Insertions can take it past 1."""


def word_error_rates(connection: Connection, run_id: str) -> list[WordErrorRate]:
    """The worst of each axis first. Empty if the agent reported no transcripts."""
    rates = []
    for by in ("persona", "preset", "codec"):
        sums = select(calls.c[by], func.count(), func.sum(calls.c.words_said), func.sum(calls.c.word_errors))
        rows = connection.execute(
            sums.where(measured_in(run_id), calls.c.words_said > 0).group_by(calls.c[by])
        )
        found = [
            WordErrorRate(by, value, count, words, errors, errors / words)
            for value, count, words, errors in rows
        ]
        rates += sorted(found, key=lambda each: (-each.rate, each.value))
    return rates
