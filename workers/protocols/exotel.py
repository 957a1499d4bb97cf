"""Exotel's Voicebot stream, from the carrier's side."""

from collections.abc import Sequence

import orjson

from orchestrator.plan.protocols.carriers import ExotelOptions
from workers.protocols.base import Setup
from workers.protocols.carrier import Carrier


class Exotel(Carrier):
    title, stream_key = "Exotel", "stream_sid"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.stream_id = self._digits[:32]
        self._call = {"call_sid": self._digits[32:], "account_sid": "talkover"}

    def key(self, key: str) -> Sequence[bytes]:
        return [self._message("dtmf", dtmf={"digit": key, "duration": "100"})]

    def closing(self) -> Sequence[bytes]:
        return [self._message("stop", stop=self._call | {"reason": "callended"})]

    def _start(self) -> Sequence[bytes]:
        route = self.setup.route
        options = ExotelOptions.model_validate(route.options)
        start = {
            "stream_sid": self.stream_id,
            **self._call,
            "from": options.from_number,
            "to": options.to_number,
            "custom_parameters": route.parameters,
            "media_format": {"encoding": "audio/x-raw", "sample_rate": str(route.rate_hz), "bit_rate": "16"},
        }
        return [orjson.dumps({"event": "connected"}), self._message("start", start=start)]
