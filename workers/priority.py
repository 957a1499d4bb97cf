"""Keeps synthesis and scoring out of the way of live calls."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")
# A quarter of a core beside a busy loop. At 19 it is a seventieth, and a run on a busy machine stands still.
_NICE = 5
_writer = ThreadPoolExecutor(1, "writer")


def lower_priority() -> None:
    """On Linux, priority belongs to a thread, so the writer is started first and keeps its own."""
    promptly(lambda: None)
    os.nice(_NICE)


def background(threads: int, name: str) -> ThreadPoolExecutor:
    """Threads that give way to live calls where the system allows, yet get a share of a busy core."""
    return ThreadPoolExecutor(threads, name, partial(os.nice, _NICE) if sys.platform == "linux" else None)


def promptly(write: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
    """A write holds a lock that heartbeats wait for, so it must not itself wait for a free core."""
    return _writer.submit(write, *args, **kwargs).result()
