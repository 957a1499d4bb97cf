"""A worker's handle on its call process."""

import pickle
from collections import deque
from time import monotonic
from typing import Self

from workers.children import Child
from workers.realtime.messages import PICKLE_PROTOCOL, Lag, Order, Report


class CallProcessDied(Exception):
    pass


class CallProcess:
    def __init__(self) -> None:
        self._child = Child("workers.realtime")
        self.pid = self._child.pid
        self._ready = False
        self.lags: deque[Lag] = deque(maxlen=16)
        """Those that have come in with the reports, for the owner to take."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def send(self, order: Order) -> None:
        try:
            with open(self._child.pipe.fileno(), "wb", closefd=False) as orders:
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
