"""Spots the hotword in the caller's speech with pocketsphinx."""

from collections import deque

import numpy as np
from pocketsphinx import Decoder

from reference_agent.audio import Samples, frames

HOTWORD = "operator"
_PHONES = "AA P ER EY T ER"
_THRESHOLD = 1e-20
# The mean cepstrum of noisy telephone speech. One word is too short for the decoder to find it alone.
_CEPSTRAL_MEAN = "59,27,-39,43,-27,8,-11,-9,4,-11,9,-7,6"

_LEAD_IN_MS = 240
_HANG_MS = 400
# The decoder can match before the last syllable is over, so a match is held back this long.
_CONFIRM_MS = 100
_MAX_BACKLOG_MS = 2000
# A backlog is worked off a little at a time, so that no other call waits for it.
_FRAMES_PER_STEP = 2

# The model expects 16 kHz. This low-pass filter fills in every second sample.
_INTERPOLATOR = np.sinc(np.arange(-16, 17) / 2) * np.hamming(33)


class DecoderPool:
    """Decoders made before the first call, and lent out for one stretch of speech at a time."""

    def __init__(self, size: int) -> None:
        self._idle = [_new_decoder() for _ in range(size)]

    def take(self) -> Decoder | None:
        if not self._idle:
            return None
        decoder = self._idle.pop()
        # Nothing that it adapted to in another call may sway this one.
        decoder.reinit_feat()
        decoder.set_cmn(_CEPSTRAL_MEAN)
        decoder.start_utt()
        return decoder

    def give_back(self, decoder: Decoder) -> None:
        decoder.end_utt()
        self._idle.append(decoder)


def _new_decoder() -> Decoder:
    # Leaving out the full dictionary saves nine tenths of the time and most of the memory.
    # Scoring every second frame (ds) on its two best Gaussians (topn) halves the cost of decoding.
    decoder = Decoder(lm=None, dict=None, kws_threshold=_THRESHOLD, ds=2, topn=2, loglevel="FATAL")
    decoder.add_word(HOTWORD, _PHONES, False)
    decoder.add_keyphrase(HOTWORD, HOTWORD)
    decoder.activate_search(HOTWORD)
    return decoder


class HotwordSpotter:
    """Decodes only around speech. While every decoder is busy, the audio waits for one."""

    def __init__(self, pool: DecoderPool) -> None:
        self._pool = pool
        self._decoder: Decoder | None = None
        self._lead_in: deque[Samples] = deque(maxlen=frames(_LEAD_IN_MS))
        self._backlog: deque[Samples] = deque(maxlen=frames(_MAX_BACKLOG_MS))
        self._hang_frames = 0
        self._matched_frames = 0
        self._filter_state = np.zeros(len(_INTERPOLATOR) - 1)

    def hear(self, frame: Samples, *, voiced: bool) -> bool:
        """Take one frame, and say whether the hotword has now been heard."""
        self._lead_in.append(frame)
        if self._matched_frames:
            self._matched_frames += 1
            return self._matched_frames > frames(_CONFIRM_MS)
        self._hang_frames = frames(_HANG_MS) if voiced else max(self._hang_frames - 1, 0)
        if self._hang_frames:
            self._backlog.extend(self._lead_in)
            self._lead_in.clear()
        if not self._backlog:
            self.reset()
            return False
        self._decoder = self._decoder or self._pool.take()
        if self._decoder is None:
            return False
        step = [self._backlog.popleft() for _ in range(min(_FRAMES_PER_STEP, len(self._backlog)))]
        self._decoder.process_raw(self._upsample(np.concatenate(step)).tobytes())
        if self._decoder.hyp() is not None:
            self._matched_frames = 1
        return False

    def reset(self) -> None:
        self._backlog.clear()
        self._hang_frames = 0
        self._matched_frames = 0
        if self._decoder is not None:
            self._pool.give_back(self._decoder)
            self._decoder = None
            self._filter_state[:] = 0

    def _upsample(self, samples: Samples) -> Samples:
        kept = len(self._filter_state)
        spaced = np.concatenate((self._filter_state, np.zeros(2 * len(samples))))
        spaced[kept::2] = samples
        self._filter_state = spaced[-kept:]
        return np.convolve(spaced, _INTERPOLATOR, "valid").clip(-32768, 32767).astype(np.int16)
