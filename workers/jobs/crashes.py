"""Counts the processes that died in a job, so that one row cannot take a queue down for ever."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

MAX_DEATHS = 3
FIX = "Fix: see the worker's log, and check that it has enough memory"


@contextmanager
def watched(cache_dir: Path, job: str) -> Iterator[bool]:
    """Gives whether to give up on the job. Each machine keeps its own count, as one byte a try."""
    file, deaths = cache_dir / "jobs" / job, 0
    with ExitStack() as stack:
        # A cache that cannot be written, or the same job alive in another process, only leaves it uncounted.
        with suppress(OSError):
            file.parent.mkdir(parents=True, exist_ok=True)
            tally = stack.enter_context(file.open("ab", buffering=0))
            fcntl.flock(tally, fcntl.LOCK_EX | fcntl.LOCK_NB)
            stack.callback(file.unlink, missing_ok=True)
            deaths = tally.tell()
            tally.write(b".")
        yield deaths >= MAX_DEATHS
