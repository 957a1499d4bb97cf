"""Child processes that end with their parent and leave the terminal's Ctrl-C to it."""

import os
import signal
import socket
import subprocess
import sys
from multiprocessing.connection import Connection
from typing import Any

# One thread each: there is a process per core, and idle BLAS threads spin.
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
