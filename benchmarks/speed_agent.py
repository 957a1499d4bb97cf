"""A Twilio agent that is light enough to hold 200 calls, and whose every time is known by construction.

It plays a quiet prompt, clears a set time after the caller's first loud sample, and then answers.
"""

import asyncio
import json
from binascii import a2b_base64, b2a_base64
from time import monotonic

import numpy as np
import picows

from presets.g711 import decode_ulaw, encode_ulaw
from tests.support.stopwatch import PER_MS, voice

STOP_MS, REPLY_AFTER_MS = 333, 2500
FRAME_MS = 20

_TEXT = picows.WSMsgType.TEXT
_PAYLOAD = b'"payload":'
# The prompt swells from -42 to -33 dBFS, so its echo stays well under what counts as the caller.
_SWELL = 3900 + 1850 * np.cos(np.arange(14_000 * PER_MS) * 2 * np.pi / (220 * PER_MS))
_PROMPT = encode_ulaw((voice(_SWELL) / 8).astype(np.int16))
_PAYLOADS = [b2a_base64(frame.data, newline=False) for frame in _PROMPT.reshape(-1, FRAME_MS * PER_MS)]
_IS_LOUD = (np.abs(decode_ulaw(np.arange(256, dtype=np.uint8))) > 1000).tobytes()


class Connection(picows.WSListener):
    """One call. It sends a frame for each that it gets, and so stays `ahead_ms` ahead of what has played."""

    def __init__(self, ahead_ms: int) -> None:
        self.arrivals_s: list[float] = []
        self.is_live = True
        self._ahead_frames = ahead_ms // FRAME_MS
        self._unsent: list[bytes] = []
        self._media = self._clear = b""
        self._stop_at_ms: float | None = None

    def lateness_ms(self) -> np.ndarray:
        """Against a perfect clock, set by the frame that came earliest."""
        offsets_ms = np.array(self.arrivals_s) * 1000 - FRAME_MS * np.arange(len(self.arrivals_s))
        return offsets_ms - offsets_ms.min()

    def on_ws_frame(self, transport: picows.WSTransport, frame: picows.WSFrame) -> None:
        if frame.msg_type != _TEXT:
            transport.send_close(picows.WSCloseCode.OK)
            transport.disconnect()
            return
        message = frame.get_payload_as_bytes()
        if rest := message.partition(_PAYLOAD)[2]:
            self.arrivals_s.append(monotonic())
            self._hear(transport, rest)
        elif (body := json.loads(message))["event"] == "start":
            sid = body["streamSid"].encode()
            self._media = b'{"event":"media","streamSid":"%s","media":{"payload":"%%s"}}' % sid
            self._clear = b'{"event":"clear","streamSid":"%s"}' % sid
            self._begin(transport)

    def on_ws_disconnected(self, transport: picows.WSTransport) -> None:
        self.is_live = False

    def _begin(self, transport: picows.WSTransport) -> None:
        self._unsent = _PAYLOADS[::-1]
        for _ in range(self._ahead_frames):
            transport.send(_TEXT, self._media % self._unsent.pop())

    def _hear(self, transport: picows.WSTransport, quoted: bytes) -> None:
        now_ms = len(self.arrivals_s) * FRAME_MS
        if self._stop_at_ms is None:
            first = a2b_base64(quoted.split(b'"', 2)[1]).translate(_IS_LOUD).find(1)
            if first >= 0:
                self._stop_at_ms = now_ms - FRAME_MS + first / PER_MS + STOP_MS
        elif 0 <= (left_ms := self._stop_at_ms - now_ms) < FRAME_MS:
            self._unsent = []
            asyncio.get_running_loop().call_later(left_ms / 1000, transport.send, _TEXT, self._clear)
        elif 0 <= left_ms + REPLY_AFTER_MS < FRAME_MS:
            self._begin(transport)
        if self._unsent:
            transport.send(_TEXT, self._media % self._unsent.pop())
