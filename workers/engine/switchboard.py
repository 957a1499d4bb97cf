"""Prepares the next frame of many calls at once, since signal work costs far less in a batch."""

import numpy as np

from presets.bank import PathBank
from presets.model import FRAME_MS
from presets.path import FULL_SCALE
from scenarios.hearing import window_rms
from workers.engine.call import Call


class Switchboard:
    """Holds calls that share a protocol, a rate and a tick."""

    def __init__(self, rate_hz: int) -> None:
        self.calls: list[Call] = []
        self._frame = rate_hz * FRAME_MS // 1000
        self._bank = PathBank(rate_hz)
        self._thresholds: list[float] = []

    def add(self, call: Call) -> None:
        self.calls.append(call)
        self._thresholds.append(call.threshold)
        self._bank.add(call.stems)

    def remove(self, call: Call) -> None:
        index = self.calls.index(call)
        del self.calls[index], self._thresholds[index]
        call.residual_echo_loss_db = self._bank.remove(index)

    def prepare(self) -> None:
        """Call once a tick, after each call's due messages have been sent."""
        calls, frame = self.calls, self._frame
        if not calls:
            return
        played = np.zeros((len(calls), frame), np.float32)
        for row, call in enumerate(calls):
            if call.position:
                played[row] = call.playback.track[call.position - frame : call.position]
        levels = window_rms(played.reshape(-1), frame // 2).reshape(-1, 2)
        loud = (levels > np.array(self._thresholds, np.float32)[:, None]).tolist()
        voice = np.empty_like(played)
        for row, call in enumerate(calls):
            if not call.ending:
                call.advance(*loud[row])
            voice[row] = call.mouth.track[call.position : call.position + frame]
        played /= FULL_SCALE
        frames = self._bank.process(voice, played)
        for call, samples, payload in zip(calls, frames, calls[0].dialect.encode(frames), strict=True):
            if not call.ending:
                call.sent[call.position : call.position + frame] = samples
                call.payload = payload
                call.position += frame
