"""Offers and answers (RFC 3264)."""

from collections.abc import Sequence
from dataclasses import replace

from workers.protocols.sip.media import Rtp
from workers.protocols.sip.sdp import Media, parse_sdp, write_sdp


class Negotiation:
    """Our description has the sections of `others`, and then the audio."""

    def __init__(self, rtp: Rtp, others: Sequence[Media], address: str, port: int, session_id: int) -> None:
        self.theirs: tuple[Media, ...] = ()
        self._rtp, self._others, self._address, self._port = rtp, tuple(others), address, port
        self._session_id, self._version = session_id, 0
        self._ours: tuple[Media, ...] = ()

    @property
    def audio(self) -> Media:
        return self.theirs[len(self._others)]

    def offer(self) -> bytes:
        return self._describe(self._rtp.offer(self._port))

    def take(self, body: bytes) -> None:
        """Takes an answer or an offer. Raises ValueError, having changed nothing."""
        if not body:
            raise ValueError("it has no SDP")
        theirs, kinds = parse_sdp(body), [*(media.kind for media in self._others), "audio"]
        if [media.kind for media in theirs[: len(kinds)]] != kinds:
            raise ValueError(f"its sections are not those of the offer ({', '.join(kinds)})")
        self._rtp.agree(theirs[len(self._others)])
        self.theirs = theirs

    def answer(self, offer: bytes) -> bytes:
        self.take(offer)
        return self._describe(self._rtp.answer(self._port))

    def _describe(self, audio: Media) -> bytes:
        refused = (replace(media, port=0, attributes=()) for media in self.theirs[len(self._others) + 1 :])
        ours = (*self._others, audio, *refused)
        self._version += ours != self._ours
        self._ours = ours
        return write_sdp(ours, self._address, self._session_id, self._version)
