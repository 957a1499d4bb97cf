"""How much of a line the path's echo control removed, as it may while both sides talk."""

import numpy as np
from numpy.typing import NDArray

from presets.model import FRAME_MS
from presets.path import FULL_SCALE, Stems
from scenarios.recording import Said, Samples
from scenarios.timeline.sounds import window_rms

# A frame within this of the line's loudest is speech, and speech that arrives this much weaker is gone.
_SPEECH, _GONE = 10 ** (-20 / 20), 10 ** (-15 / 20)
# An agent stops for a line's start, so losing that is as bad as losing the same share of it all.
_START_MS = 600


def suppressed_share(line: Said, spoken: NDArray[np.float32], sent: Samples, stems: Stems) -> float:
    """Of the speech in the whole line or in its start, whichever is more."""
    per_ms = stems.rate_hz // 1000
    start, length = round(line.start_ms * per_ms), round((line.end_ms - line.start_ms) * per_ms)
    after = window_rms(sent[start + round(line.delay_ms * per_ms) :][:length], FRAME_MS * per_ms)
    before = window_rms(spoken[start - stems.lag_samples :][:length], FRAME_MS * per_ms)[: len(after)]
    if not before.any():
        return 0.0
    speech = before > before.max() * _SPEECH
    gone = speech & (after < before * FULL_SCALE * 10 ** (stems.gain_db / 20) * _GONE)
    ends = _START_MS // FRAME_MS, len(speech)
    return round(max(int(gone[:end].sum()) / max(1, int(speech[:end].sum())) for end in ends), 2)
