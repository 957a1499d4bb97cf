"""Child processes that end with their parent, and a worker's handle on its call process."""

import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from collections import deque
from multiprocessing.connection import Connection
from time import monotonic
from typing import Any, Self

from workers.realtime.messages import PICKLE_PROTOCOL, Lag, Order, Report

# Child processes that end with their parent and leave the terminal's Ctrl-C to it.

# One thread each: the processes share few cores, and idle BLAS threads spin.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
EXIT_WAIT_S = 3


class Child:
    """Runs a module, which finds the other end of `pipe` with `pipe_to_parent`."""

    def __init__(self, module: str) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            # -P keeps the working folder, which may have its own workers/, off the import path.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=2,  # Ours may be holding a report.
                pass_fds=[theirs.fileno()],
                process_group=0,
                env={**os.environ, **_ONE_THREAD},
            )
        self.pipe: Connection[Any, Any] = Connection(ours.detach())

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    def close(self, wait_s: float = EXIT_WAIT_S) -> None:
        """Closing the pipe tells the child to end."""
        self.pipe.close()
        try:
            self._process.wait(wait_s)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


def pipe_to_parent() -> "Connection[Any, Any]":
    # A service manager may send SIGTERM to the whole family, and it is for the parent to say how we stop.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    return Connection(int(sys.argv[1]))


# A worker's handle on its call process.


class CallProcessDied(Exception):
    pass


class CallProcess:
    def __init__(self) -> None:
        self._child = Child("workers.realtime")
        self.pid = self._child.pid
        self._ready = False
        self._sending = threading.Lock()
        self.lags: deque[Lag] = deque(maxlen=16)
        """Those that have come in with the reports, for the owner to take."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def send(self, order: Order) -> None:
        try:
            with self._sending, open(self._child.pipe.fileno(), "wb", closefd=False) as orders:
                pickle.dump(order, orders, PICKLE_PROTOCOL)
        except OSError:
            raise CallProcessDied from None

    def is_ready(self, timeout_s: float) -> bool:
        """Whether it has started, which takes a while."""
        self._ready = self._ready or self._read(timeout_s) is not None
        return self._ready

    def receive(self, timeout_s: float) -> Report | None:
        until_s = monotonic() + timeout_s
        while self.is_ready(timeout_s):
            if not isinstance(message := self._read(max(until_s - monotonic(), 0)), Lag):
                return message
            self.lags.append(message)
        return None

    def close(self) -> None:
        """Hangs up every call."""
        self._child.close()

    def _read(self, timeout_s: float) -> Report | Lag | None:
        try:
            return self._child.pipe.recv() if self._child.pipe.poll(timeout_s) else None
        except (EOFError, OSError):
            raise CallProcessDied from None
