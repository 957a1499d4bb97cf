"""What gets the runs of a `talkover serve` done."""

from contextlib import AbstractContextManager
from typing import Protocol

from workers.context import JobContext
from workers.processes.supervisor import Supervisor


class Backend(Protocol):
    def wake(self) -> None:
        """Says that a run was submitted. Never raises or blocks."""

    def problem(self) -> str | None:
        """Why work may not be getting done."""


def start_backend(context: JobContext) -> AbstractContextManager[Backend]:
    """Messages for `talkover worker` if there is a broker, and otherwise local workers, drained on exit."""
    if context.settings.broker_url is None:
        return Supervisor(context.settings)
    from workers.processes.celery import Sweeper

    return Sweeper(context)
