"""The caller's turns, as the server's voice detector tells them."""

from collections.abc import Mapping

from scenarios.trace import Signal, Transcript

_MAX_ID_CHARS = 200


class Turns:
    def __init__(self) -> None:
        self.is_open = False
        self._from_ms: int | None = None
        self._ended: dict[str, tuple[float, int | None]] = {}

    def start(self, event: Mapping[str, object], at_ms: float) -> Signal:
        self.is_open, self._from_ms = True, _time(event.get("audio_start_ms"), at_ms)
        return Signal(type="speech_started", at_ms=at_ms)

    def stop(self, event: Mapping[str, object], at_ms: float) -> Signal:
        """The model is given the audio between the two times, whatever the transcript makes of it."""
        from_ms, self._from_ms, self.is_open = self._from_ms, None, False
        self._ended[_item(event)] = at_ms, from_ms
        span = {"audio_from_ms": from_ms, "audio_to_ms": _time(event.get("audio_end_ms"), at_ms)}
        return Signal.model_validate({"type": "speech_ended", "at_ms": at_ms, **span})

    def transcript(self, event: Mapping[str, object], text: str, at_ms: float) -> Transcript:
        """It may come after the reply, or in a later turn. It is timed as when the model had the words."""
        ended_ms, from_ms = self._ended.get(_item(event), (at_ms, None))
        return Transcript(at_ms=ended_ms, text=text, start_ms=from_ms)


def _item(event: Mapping[str, object]) -> str:
    return str(event.get("item_id"))[:_MAX_ID_CHARS]


def _time(value: object, at_ms: float) -> int | None:
    """The server cannot have heard audio that is still to be sent."""
    return value if type(value) is int and 0 <= value <= at_ms + 1000 else None
