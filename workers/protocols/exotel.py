"""Exotel's Voicebot stream, from the carrier's side."""

from binascii import a2b_base64, b2a_base64
from collections.abc import Sequence

import numpy as np
import orjson

from orchestrator.plan.protocols.carriers import ExotelOptions
from workers.protocols.base import Setup
from workers.protocols.carrier import Carrier
from workers.protocols.resampling import Resampler


class Exotel(Carrier):
    title, stream_key = "Exotel", "stream_sid"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.stream_id = self._digits[:32]
        self._call = {"call_sid": self._digits[32:], "account_sid": "talkover"}
        self._options = ExotelOptions.model_validate(setup.route.options)
        self._wire_hz = max(self._options.rate_hz, setup.route.rate_hz)
        self._outbound = Resampler(setup.route.rate_hz, self._wire_hz)

    def audio(self, payload: bytes) -> Sequence[bytes]:
        if self._outbound.from_hz != self._wire_hz:
            samples = self._outbound.process(np.frombuffer(a2b_base64(payload), "<i2"))
            payload = b2a_base64(samples.astype("<i2").tobytes(), newline=False)
        return super().audio(payload)

    def key(self, key: str) -> Sequence[bytes]:
        return [self._message("dtmf", dtmf={"digit": key, "duration": "100"})]

    def closing(self) -> Sequence[bytes]:
        return [self._message("stop", stop=self._call | {"reason": "callended"})]

    def _is_ours(self, stream_id: object) -> bool:
        """Exotel's own samples make one up."""
        return True

    def _start(self) -> Sequence[bytes]:
        route, options = self.setup.route, self._options
        start = {
            "stream_sid": self.stream_id,
            **self._call,
            "from": options.from_number,
            "to": options.to_number,
            "custom_parameters": route.parameters,
            "media_format": {"encoding": "audio/x-raw", "sample_rate": str(self._wire_hz), "bit_rate": "16"},
        }
        return [orjson.dumps({"event": "connected"}), self._message("start", start=start)]
