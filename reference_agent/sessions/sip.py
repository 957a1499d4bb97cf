"""The agent's end of a SIP call's audio, with no I/O. No carrier buffers RTP, so it keeps its own."""

from collections import deque
from collections.abc import Iterable

from reference_agent.audio import FRAME_SAMPLES, Samples
from reference_agent.playback import Audio, Clear, Mark, Output
from reference_agent.resources import Resources
from reference_agent.sessions.base import Message, Session
from reference_agent.settings import CallSettings
from reference_agent.sip.answering import Offer, Section


class SipSession(Session):
    def __init__(self, resources: Resources, defaults: CallSettings | None, offer: Offer) -> None:
        """Raises SettingsError."""
        super().__init__(resources, defaults)
        self._rtp = offer.rtp
        self._talker = self._start(offer.parameters, offer.call_id)
        self._unplayed: deque[Samples | Mark] = deque()

    def answer(self, section: Section) -> list[str] | None:
        return None

    def tick(self) -> list[bytes]:
        if self.closed:
            return []
        if (silence := self._rtp.starved()) is not None:
            self._queue(self._talker.hear(silence))
        while self._unplayed:
            due = self._unplayed.popleft()
            if not isinstance(due, Mark):
                return [self._rtp.packet(due)]
            self._talker.mark_returned(due.name)
        return [self._rtp.packet(None)]

    def _answer(self, message: Message) -> list[Message]:
        for heard in self._rtp.hear(message) if isinstance(message, bytes) else ():
            self._queue(
                self._talker.key_pressed(heard) if isinstance(heard, str) else self._talker.hear(heard)
            )
        return []

    def _queue(self, outputs: Iterable[Output]) -> None:
        for output in outputs:
            match output:
                case Audio(samples):
                    self._unplayed.extend(samples.reshape(-1, FRAME_SAMPLES))
                case Mark():
                    self._unplayed.append(output)
                case Clear():
                    self._unplayed.clear()
