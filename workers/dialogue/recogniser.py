"""The recogniser of live calls. Its process has one thread, and gives way to the call process."""

import threading
from contextlib import suppress
from pathlib import Path
from time import monotonic

import numpy as np

from scenarios.language.words import RecognitionError
from scenarios.record.recording import Samples
from workers.priority import lower_priority
from workers.realtime.process import Child, pipe_to_parent


class LiveRecogniser:
    """Started when it is first needed. Threads may share it, and take turns."""

    def __init__(self, cache_dir: Path) -> None:
        self.busy_s = 0.0
        """The time that it has spent on speech, waiting for a core included."""
        self._cache_dir, self._lock = cache_dir, threading.Lock()
        self._child: Child | None = None

    def warm_up(self) -> None:
        """Loading takes longer than an agent waits. A failure matters only if words are then needed."""
        with self._lock, suppress(RecognitionError):
            if self._child is None:
                self._ask(np.ones(1, np.int16), 8000, "en", careful=False)

    def recognise(self, samples: Samples, rate_hz: int, language: str, *, careful: bool) -> str:
        """Raises RecognitionError."""
        with self._lock:
            start_s = monotonic()
            try:
                return self._ask(samples, rate_hz, language, careful=careful)
            finally:
                self.busy_s += monotonic() - start_s

    def close(self) -> None:
        if child := self._child:
            child.close(wait_s=0)

    def _ask(self, samples: Samples, rate_hz: int, language: str, *, careful: bool) -> str:
        self._child = child = self._child or Child(__name__)
        try:
            child.pipe.send((samples, rate_hz, language, careful, self._cache_dir))
            answer: str | RecognitionError = child.pipe.recv()
        except (EOFError, OSError):
            child.close(wait_s=0)
            self._child = None
            raise RecognitionError(
                "the recogniser's process died. Fix: give the worker more memory"
            ) from None
        if isinstance(answer, RecognitionError):
            raise answer
        return answer


def _serve() -> None:
    from workers.recognition import recognise_quickly

    pipe = pipe_to_parent()
    lower_priority()
    with suppress(EOFError, OSError):
        while True:
            samples, rate_hz, language, careful, cache_dir = pipe.recv()
            try:
                pipe.send(recognise_quickly(samples, rate_hz, language, careful=careful, cache_dir=cache_dir))
            except RecognitionError as error:
                pipe.send(error)


if __name__ == "__main__":
    _serve()
