"""Plays a finished track to a live ear."""

import numpy as np

from presets.model import FRAME_MS
from scenarios.timeline.sounds import amplitude, window_rms
from workers.engine.ear import Ear
from workers.engine.playback import Playback


def overhear(track, rate_hz=8000, *, ahead_ms=0, audible_dbfs=None, background=0.0):
    """Yields the ear after each frame. The agent keeps `ahead_ms` more than that frame in the buffer."""
    frame, ahead = rate_hz * FRAME_MS // 1000, rate_hz * ahead_ms // 1000
    playback = Playback(rate_hz, len(track), amplitude(audible_dbfs))
    ear = Ear(playback, rate_hz, audible_dbfs, background)
    levels = window_rms(np.asarray(track[: len(track) // frame * frame]), frame // 2).reshape(-1, 2)
    for index, halves in enumerate(levels.tolist()):
        playback.queue(track[playback.end : (index + 1) * frame + ahead], index * frame)
        ear.hear(*halves)
        if ear.due_ms <= ear.now_ms:
            ear.classify()
        yield ear
