"""Carries a stored run through to its end on this machine, showing its progress."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from orchestrator.plan.spec import Plan
from orchestrator.store import runs
from workers.jobs.context import JobContext
from workers.local import LocalWorkers, WorkerDied

REFRESH_S = 0.2


def run_here(context: JobContext, plan: Plan, console: Console) -> str:
    """Returns the run's id. Ctrl-C cancels it: live calls are hung up, and finished ones are kept."""
    db = context.db
    with interruption() as interrupted:
        run_id = runs.create_run(db, plan)
        counts = f"{plan.call_count} calls and {plan.control_count} control calls"
        console.print(f"Run {run_id}: {counts}, {plan.max_concurrent_calls} at a time", highlight=False)
        with LocalWorkers(context, run_id) as workers, progress_bar(console) as bar:
            task = bar.add_task("", total=plan.call_count)
            try:
                while (now := runs.progress(db, run_id)).unfinished:
                    bar.update(task, completed=now.done, description=describe(now))
                    workers.check()
                    if interrupted.wait(REFRESH_S):
                        console.print("Hanging up. Finished calls are kept.")
                        runs.cancel_run(db, run_id)
                        interrupted.clear()
            except WorkerDied as error:
                console.print(f"The run broke: {error}.", markup=False)
            finally:
                runs.cancel_run(db, run_id)  # Does nothing to a run that has ended.
    return run_id


def progress_bar(console: Console) -> Progress:
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
    return Progress(*columns, console=console, transient=True, refresh_per_second=1 / REFRESH_S)


def describe(progress: runs.Progress) -> str:
    outcomes = [f"{count} {outcome}" for outcome, count in progress.outcomes.items() if count]
    return ", ".join([f"{progress.live} live", *outcomes])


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
