"""The speechsynth resource: a queue of SPEAKs, played a frame at a time."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from xml.etree.ElementTree import ParseError

from defusedxml import ElementTree

from reference_agent.audio import Bands, Clip, Samples, frames
from reference_agent.hearing.detector import SETTLE_MS
from reference_agent.hearing.recogniser import words_of
from reference_agent.resources import Resources, synthesise
from reference_agent.settings import Fault
from reference_agent.speech.wire import Request

# Speech for any text. The receptionist's own lines are ready; others take a moment, once.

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


_MAX_CHARS, _MAX_QUEUED = 2000, 32
_RETURNS_AFTER_MS, _RETURNING_MS = 900, 1200


@dataclass
class _Speech:
    request: Request | None
    """None once the server has called it killed."""
    clip: Future[Clip]
    frame: int = 0
    last_frame: float = float("inf")
    announced: bool = False


class Synthesizer:
    def __init__(self, voice: Voice) -> None:
        self.faults: frozenset[Fault] = frozenset()
        self._voice = voice
        self._queue: deque[_Speech] = deque()
        # The recogniser learns the line's noise first.
        self._wait_frames = frames(2 * SETTLE_MS)

    def handle(self, request: Request) -> None:
        if request.method == "SPEAK":
            self._speak(request)
        elif request.method == "BARGE-IN-OCCURRED":
            _report(request, self._barge_in())
        elif request.method == "STOP":
            stopped, self._queue = [each.request for each in self._queue], deque()
            _report(request, stopped)
        else:
            request.respond(401)

    def next_frame(self) -> tuple[Samples, Bands] | None:
        self._wait_frames = max(0, self._wait_frames - 1)
        while self._queue and not self._wait_frames and (speech := self._queue[0]).clip.done():
            request = speech.request
            if request and not speech.announced:
                speech.announced = True
                request.event("SPEECH-MARKER", "IN-PROGRESS", {"Speech-Marker": "timestamp=0"})
            clip = None if speech.clip.exception() else speech.clip.result()
            if clip and speech.frame < min(len(clip.samples), speech.last_frame):
                speech.frame += 1
                return clip.samples[speech.frame - 1], clip.bands[speech.frame - 1]
            self._queue.popleft()
            if request:
                cause = "000 normal" if clip else "004 error"
                request.event("SPEAK-COMPLETE", "COMPLETE", {"Completion-Cause": cause})
        return None

    def _speak(self, request: Request) -> None:
        if not (text := _text(request)) or len(text) > _MAX_CHARS or len(self._queue) >= _MAX_QUEUED:
            request.respond(407, headers={"Completion-Cause": "002 parse-failure"})
            return
        is_first = not self._queue
        request.respond(state="IN-PROGRESS" if is_first else "PENDING")
        self._queue.append(_Speech(request, self._voice.clip(text), announced=is_first))

    def _barge_in(self) -> list[Request | None]:
        """Whether the queue dies is up to the SPEAK that is playing."""
        faults, queue = self.faults, self._queue
        if not queue or not (request := queue[0].request) or Fault.NEVER_STOPS in faults:
            return []
        if request.header("Kill-On-Barge-In") == "false" and Fault.IGNORES_PROTECTION not in faults:
            return []
        playing = queue.popleft()
        killed = [playing.request]
        if Fault.KEEPS_QUEUE not in faults:
            killed += [each.request for each in queue]
            queue.clear()
        if Fault.FINISHES_SENTENCE in faults:
            queue.appendleft(_Speech(None, playing.clip, playing.frame))
        elif Fault.CANCELLED_AUDIO_RETURNS in faults:
            queue.appendleft(
                _Speech(None, playing.clip, playing.frame, playing.frame + frames(_RETURNING_MS))
            )
            self._wait_frames = frames(_RETURNS_AFTER_MS)
        return killed


def _report(request: Request, ended: list[Request | None]) -> None:
    ids = ",".join(str(each.id) for each in ended if each)
    request.respond(headers={"Active-Request-Id-List": ids} if ids else {})


def _text(request: Request) -> str:
    if not request.header("Content-Type").startswith("application/ssml+xml"):
        return request.body.decode(errors="replace").strip()
    try:
        return " ".join(" ".join(ElementTree.fromstring(request.body).itertext()).split())
    except (ParseError, ValueError, LookupError):
        return ""
