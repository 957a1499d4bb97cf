"""Prepares the next frame of many calls at once, since signal work costs far less in a batch."""

import numpy as np

from presets.bank import PathBank
from presets.model import FRAME_MS
from presets.path import FULL_SCALE
from scenarios.timeline.sounds import window_rms
from workers.engine.call import Call

# When many agents begin to speak at once, the rest wait for a later tick, so that no frame is late.
LEAST_CLASSIFIED, CLASSIFIED_SHARE = 3, 0.1


class Switchboard:
    """Holds calls that share a protocol and a rate."""

    def __init__(self, rate_hz: int) -> None:
        self.calls: list[Call] = []
        self._frame = rate_hz * FRAME_MS // 1000
        self._bank = PathBank(rate_hz)
        # A memoryview is sliced several times faster than an array.
        self._played: list[memoryview] = []
        self._sent: list[memoryview] = []
        self._silence = np.zeros(self._frame, np.int16).data

    def add(self, call: Call) -> None:
        self._bank.add(call.stems)
        self.calls.append(call)
        self._played.append(call.playback.track.data)
        self._sent.append(call.sent.data)

    def remove(self, call: Call) -> None:
        index = self.calls.index(call)
        del self.calls[index], self._played[index], self._sent[index]
        call.residual_echo_loss_db = self._bank.remove(index)

    def prepare(self) -> None:
        """Call once between each frame that a call sends and its next."""
        calls, frame = self.calls, self._frame
        if not calls:
            return
        pieces = [
            track[call.position - frame : call.position] if call.position else self._silence
            for call, track in zip(calls, self._played, strict=True)
        ]
        played = np.frombuffer(b"".join(pieces), np.int16).astype(np.float32)
        self._hear(window_rms(played, frame // 2).reshape(-1, 2).tolist())
        voice = np.zeros((len(calls), frame), np.float32)
        for row, call in enumerate(calls):
            if not call.ending:
                call.advance()
            if call.position < call.mouth.end:
                voice[row] = call.mouth.track[call.position : call.position + frame]
        played /= FULL_SCALE
        frames = self._bank.process(voice, played.reshape(-1, frame))
        samples, start = frames.reshape(-1).data, 0
        for call, sent, payload in zip(calls, self._sent, calls[0].dialect.encode(frames), strict=True):
            if not call.ending:
                sent[call.position : call.position + frame] = samples[start : start + frame]
                call.payload = payload
                call.position += frame
            start += frame

    def _hear(self, levels: list[list[float]]) -> None:
        due = []
        for call, (first_half, second_half) in zip(self.calls, levels, strict=True):
            if call.position and (not call.ending or call.ended_with_frame_unheard()):
                ear = call.ear
                ear.hear(first_half, second_half)
                if ear.due_ms <= ear.now_ms:
                    due.append(ear)
        due.sort(key=lambda ear: (not ear.unsure, ear.due_ms - ear.now_ms))
        for ear in due[: max(LEAST_CLASSIFIED, int(len(levels) * CLASSIFIED_SHARE))]:
            ear.classify()
