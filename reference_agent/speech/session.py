"""One MRCPv2 session, with no I/O: its two channels, and the audio that they share."""

import re
import secrets
from collections import deque

import numpy as np

from reference_agent.audio import BAND_COUNT, FRAME_SAMPLES, Bands, Samples
from reference_agent.resources import Resources
from reference_agent.settings import CallSettings, SettingsError
from reference_agent.sip.rtp import RtpEnd
from reference_agent.speech.recognizer import Recognizer
from reference_agent.speech.synthesizer import Synthesizer, Voice
from reference_agent.speech.wire import Request

RESOURCES = ("speechsynth", "speechrecog")
_PAIR = re.compile(r'(?:^|;) *([^=; ]+)=(?:"((?:[^"\\]|\\.)*)"|([^;]*))')
_SILENCE = np.zeros(BAND_COUNT)
_MOST_UNHEARD_FRAMES = 5


class SpeechSession:
    def __init__(self, resources: Resources, voice: Voice, settings: CallSettings, rtp: RtpEnd) -> None:
        self.id = secrets.token_hex(8)
        self.closed: str | None = None
        self._rtp = rtp
        self._synthesizer, self._recognizer = Synthesizer(voice), Recognizer(resources, settings)
        self._synthesizer.faults = settings.faults
        self._last_id = -1
        self._partial_frame: Samples = np.zeros(0, np.int16)
        self._played: deque[tuple[Samples, Bands] | None] = deque(maxlen=_MOST_UNHEARD_FRAMES)
        """Frames sent that no frame heard has yet been paired with, for the recogniser's echo control."""

    def handle(self, request: Request) -> None:
        resource = request.header("Channel-Identifier").removeprefix(f"{self.id}@")
        if self.closed or resource not in RESOURCES:
            return request.respond(405)
        if request.id <= self._last_id:
            return request.respond(410)
        self._last_id = request.id
        if request.method == "SET-PARAMS":
            return self._set(request)
        return (self._synthesizer if resource == "speechsynth" else self._recognizer).handle(request)

    def receive(self, packet: bytes) -> None:
        for heard in self._rtp.hear(packet):
            if isinstance(heard, str):
                self._recognizer.key_pressed(heard)
            else:
                self._hear(heard)

    def tick(self) -> list[bytes]:
        if self.closed:
            return []
        if (silence := self._rtp.starved()) is not None:
            self._hear(silence)
        self._played.append(frame := self._synthesizer.next_frame())
        return [self._rtp.packet(frame[0] if frame else None)]

    def close(self, reason: str) -> None:
        self.closed = self.closed or reason
        self._recognizer.close()

    def _hear(self, samples: Samples) -> None:
        pending = np.concatenate((self._partial_frame, samples))
        whole = len(pending) - len(pending) % FRAME_SAMPLES
        self._partial_frame = pending[whole:]
        for frame in pending[:whole].reshape(-1, FRAME_SAMPLES):
            sent, bands = (self._played.popleft() if self._played else None) or (None, _SILENCE)
            self._recognizer.hear(frame, bands, sent)

    def _set(self, request: Request) -> None:
        """The agent's settings, faults among them, are this vendor's specific parameters."""
        pairs = _PAIR.findall(request.header("Vendor-Specific-Parameters"))
        given = {name: re.sub(r"\\(.)", r"\1", quoted) or plain for name, quoted, plain in pairs}
        try:
            self._recognizer.settings = settings = self._recognizer.settings.overridden_by(given)
        except SettingsError as error:
            reason = " ".join(str(error).replace('"', "'").split())
            return request.respond(404, headers={"Completion-Reason": f'"{reason}"'})
        self._synthesizer.faults = settings.faults
        return request.respond()
