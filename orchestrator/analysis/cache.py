"""Keeps what is slow to work out from runs, until one of their calls is next scored."""

from collections.abc import Callable, Hashable, Sequence
from threading import Lock
from typing import Any, TypeVar

from sqlalchemy import Connection, func, select

from orchestrator.store.schema.tables import AttemptStatus, attempts, scorings

T = TypeVar("T")


class Kept:
    """Past `most` answers, the oldest goes."""

    def __init__(self, most: int) -> None:
        self._most, self._lock = most, Lock()
        self._answers: dict[Hashable, Any] = {}

    def get(
        self, connection: Connection, run_ids: Sequence[str], question: Hashable, work_out: Callable[[], T]
    ) -> T:
        key = question, *run_ids, times_scored(connection, run_ids)
        answer: T | None = self._answers.get(key)
        if answer is None:
            answer = work_out()
            with self._lock:
                self._answers[key] = answer
                if len(self._answers) > self._most:
                    del self._answers[next(iter(self._answers))]
        return answer


def times_scored(connection: Connection, run_ids: Sequence[str]) -> int:
    """A verdict changes only by a further scoring, and all scorings are kept."""
    scored = select(func.count()).join_from(attempts, scorings, scorings.c.attempt_id == attempts.c.id)
    scored = scored.where(attempts.c.status == AttemptStatus.SCORED, attempts.c.run_id.in_(run_ids))
    return connection.execute(scored).scalar_one()
