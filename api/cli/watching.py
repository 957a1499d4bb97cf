"""Shows a run's progress until it ends, wherever it runs."""

import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

LOG_EVERY_S = 30


class Status(NamedTuple):
    total: int
    done: int
    live: int
    unfinished: int
    outcomes: Mapping[str, int]
    waiting_for: str | None = None


def watch(
    status: Callable[[], Status],
    cancel: Callable[[], None],
    interrupted: threading.Event,
    console: Console,
    *,
    poll_s: float,
) -> None:
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=console, transient=True, refresh_per_second=4) as bar:
        task, logged_s = bar.add_task(""), bar.get_time()
        while (now := status()).unfinished:
            counts = ", ".join(
                [f"{now.live} live", *(f"{n} {name}" for name, n in now.outcomes.items() if n)]
            )
            counts += f", waiting for {now.waiting_for}" if now.waiting_for else ""
            bar.update(task, total=now.total, completed=now.done, description=counts)
            # A CI log shows no bar, and a silent job may be taken for a dead one.
            if not console.is_terminal and bar.get_time() - logged_s >= LOG_EVERY_S:
                logged_s = bar.get_time()
                console.out(f"{now.done} of {now.total} calls done: {counts}")
            if interrupted.wait(poll_s):
                console.out("Hanging up. Finished calls are kept.")
                cancel()
                interrupted.clear()


@contextmanager
def interruption() -> Iterator[threading.Event]:
    """The first Ctrl-C or SIGTERM sets the event, and a second ends the program at once."""
    event, signals = threading.Event(), (signal.SIGINT, signal.SIGTERM)

    def note(*_: object) -> None:
        threading.Thread(target=event.set).start()  # The main thread may hold the event's lock.
        for number in signals:
            signal.signal(number, signal.SIG_DFL)

    previous = [signal.signal(number, note) for number in signals]
    try:
        yield event
    finally:
        for number, handler in zip(signals, previous, strict=True):
            signal.signal(number, handler)
