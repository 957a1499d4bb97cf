"""Twilio Media Streams, from the carrier's side."""

from collections.abc import Sequence

import orjson

from workers.protocols.base import Setup
from workers.protocols.carrier import Carrier

ACCOUNT_SID = f"AC{'0' * 32}"


class Twilio(Carrier):
    title, stream_key, sequence_key = "Twilio", "streamSid", "sequenceNumber"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.stream_id, self.call_sid = f"MZ{self._digits[:32]}", f"CA{self._digits[32:]}"
        self._call = {"accountSid": ACCOUNT_SID, "callSid": self.call_sid}

    def key(self, key: str) -> Sequence[bytes]:
        return [self._message("dtmf", dtmf={"track": "inbound_track", "digit": key})]

    def closing(self) -> Sequence[bytes]:
        return [self._message("stop", stop=self._call)]

    def _start(self) -> Sequence[bytes]:
        start = {
            "streamSid": self.stream_id,
            **self._call,
            "tracks": ["inbound"],
            "customParameters": self.setup.route.parameters,
            "mediaFormat": {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1},
        }
        connected = orjson.dumps({"event": "connected", "protocol": "Call", "version": "1.0.0"})
        return [connected, self._message("start", start=start)]

    def _is_ours(self, stream_id: object) -> bool:
        return stream_id == self.stream_id
