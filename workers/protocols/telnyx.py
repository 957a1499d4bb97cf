"""Telnyx media streaming in its `rtp` mode, from the carrier's side."""

from collections.abc import Sequence
from uuid import UUID

import orjson

from orchestrator.plan.protocols.carriers import TelnyxOptions
from workers.protocols.base import FromAgent, Refused, Setup
from workers.protocols.carrier import Carrier

_MP3_TAGS = (b"ID3\x03\x00", b"ID3\x04\x00")
# Of MPEG audio's layer III, by the second byte of a header less its last bit: a frame's samples, then the
# rates in Hz and the bit rates in kbit/s that the third byte chooses from.
_LOW_KBPS = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_MP3_VERSIONS = {
    0xFA: (1152, (44100, 48000, 32000), (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)),
    0xF2: (576, (22050, 24000, 16000), _LOW_KBPS),
    0xE2: (576, (11025, 12000, 8000), _LOW_KBPS),
}


class Telnyx(Carrier):
    title, stream_key = "Telnyx", "stream_id"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.stream_id = str(UUID(self._digits[:32], version=4))
        self._call = {"user_id": str(UUID(int=0)), "call_control_id": f"v3:{self._digits[32:]}"}
        self._has_spoken = False

    def key(self, key: str) -> Sequence[bytes]:
        return [self._message("dtmf", dtmf={"digit": key})]

    def closing(self) -> Sequence[bytes]:
        return [self._message("stop", stop=self._call)]

    def _start(self) -> Sequence[bytes]:
        options = TelnyxOptions.model_validate(self.setup.route.options)
        encoding = "PCMA" if options.codec == "g711-alaw" else "PCMU"
        start = {
            **self._call,
            "call_session_id": str(UUID(self._digits[32:], version=4)),
            "from": options.from_number,
            "to": options.to_number,
            "custom_parameters": self.setup.route.parameters,
            "media_format": {"encoding": encoding, "sample_rate": 8000, "channels": 1},
        }
        return [orjson.dumps({"event": "connected", "version": "1.0.0"}), self._message("start", start=start)]

    def _sound(self, data: bytes) -> FromAgent:
        is_first, self._has_spoken = not self._has_spoken, True
        if data.startswith(_MP3_TAGS) or (is_first and _is_bare_mp3(data)):
            return Refused(
                "the agent sent MP3, which Telnyx can play and talkover cannot. "
                "Fix: have it send G.711, as in Telnyx's bidirectional mode rtp"
            )
        return super()._sound(data)


def _is_bare_mp3(data: bytes) -> bool:
    """Faint mu-law can look like one frame's header, but not like four in their places."""
    at, kinds = 0, set()
    for _ in range(4):
        sync, version, rates = data[at : at + 3].ljust(3)
        kbps_index, hz_index, padding = (rates >> 4) - 1, rates >> 2 & 3, rates >> 1 & 1
        if sync != 0xFF or version & 0xFE not in _MP3_VERSIONS or kbps_index in (-1, 14) or hz_index == 3:
            return False
        samples, rates_hz, kbps = _MP3_VERSIONS[version & 0xFE]
        at += samples * 125 * kbps[kbps_index] // rates_hz[hz_index] + padding
        kinds.add((version, hz_index))
    return len(kinds) == 1
