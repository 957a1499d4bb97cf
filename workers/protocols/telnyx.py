"""Telnyx media streaming in its `rtp` mode, from the carrier's side."""

from collections.abc import Sequence
from uuid import UUID

import orjson

from orchestrator.plan.protocols.carriers import TelnyxOptions
from workers.protocols.base import FromAgent, Refused, Setup
from workers.protocols.carrier import Carrier

_MP3_TAGS = (b"ID3\x03\x00", b"ID3\x04\x00")


class Telnyx(Carrier):
    title, stream_key = "Telnyx", "stream_id"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.stream_id = str(UUID(self._digits[:32], version=4))
        self._call = {"user_id": str(UUID(int=0)), "call_control_id": f"v3:{self._digits[32:]}"}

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
        if data.startswith(_MP3_TAGS):
            return Refused(
                "the agent sent MP3, which Telnyx can play and talkover cannot. "
                "Fix: have it send G.711, as in Telnyx's bidirectional mode rtp"
            )
        return super()._sound(data)
