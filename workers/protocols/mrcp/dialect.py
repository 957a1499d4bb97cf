"""A call to a speech server: MRCPv2 messages are its text channel, and RTP its binary one."""

from collections.abc import Mapping, Sequence

from scenarios.timeline.sounds import amplitude, window_rms
from workers.protocols.base import Audio, FromAgent, Setup
from workers.protocols.mrcp.platform import Platform
from workers.protocols.sip.media import Rtp

MEDIA_ID = "1"
_AUDIBLE = amplitude(-45)


class Mrcp(Rtp):
    audio_attributes = (("mid", MEDIA_ID),)
    signals_apart = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._platform: Platform

    def use_channels(self, identifiers: Mapping[str, str]) -> None:
        """Comes before the call starts, with each resource's channel from the SDP answer."""
        self._platform = Platform(self.setup, identifiers)

    def receive(self, message: bytes, at_ms: float, *, is_text: bool) -> Sequence[FromAgent]:
        if is_text:
            return self._platform.receive(message, at_ms)
        return self._listened_to(super().receive(message, at_ms, is_text=False), at_ms)

    def tick(self, at_ms: float) -> Sequence[FromAgent]:
        return [*self._listened_to(super().tick(at_ms), at_ms), *self._platform.tick(at_ms)]

    def _listened_to(self, events: Sequence[FromAgent], at_ms: float) -> Sequence[FromAgent]:
        for event in events:
            if isinstance(event, Audio) and window_rms(event.samples, len(event.samples))[0] > _AUDIBLE:
                self._platform.heard_audio(at_ms)
        return events
