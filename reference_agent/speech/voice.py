"""Speech for any text. The receptionist's own lines are ready; others take a moment, once."""

from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache

from reference_agent.audio import Clip
from reference_agent.grammar import words_of
from reference_agent.resources import Resources, synthesise

_KEPT = 64


class Voice:
    def __init__(self, resources: Resources) -> None:
        self._ready = {words_of(text): clip for text, clip in resources.clips.items()}
        self._worker = ThreadPoolExecutor(1, "voice")
        self.clip = lru_cache(_KEPT)(self._clip)

    def close(self) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)

    def _clip(self, text: str) -> Future[Clip]:
        if words_of(text) not in self._ready:
            return self._worker.submit(synthesise, text)
        ready: Future[Clip] = Future()
        ready.set_result(self._ready[words_of(text)])
        return ready
