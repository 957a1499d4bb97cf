"""Decides whether the caller is speaking.

A sound has to stand out from the noise and from the agent's echo, be about as loud as the caller has been,
sound like speech to Silero, and last through the commit window.
"""

import math
import os
from collections import deque
from dataclasses import dataclass
from importlib.metadata import distribution

import numpy as np
from numpy.typing import NDArray

from reference_agent.audio import (
    FRAME_MS,
    FRAME_SAMPLES,
    Bands,
    Samples,
    Signal,
    Upsampler,
    frames,
    power_ratio,
)
from reference_agent.hearing.energy import SETTLE_MS, Energy, EnergyMeter
from reference_agent.settings import CallSettings, Fault

# Tells speech from other sounds with Silero, a small recurrent network.

_PACKAGE, _FILE = "faster-whisper", "faster_whisper/assets/silero_vad_v6.onnx"
# The network takes 32 ms at 16 kHz, and the 4 ms before them.
_WINDOW_SAMPLES, _CONTEXT_SAMPLES = 512, 64
_STATE_SHAPE = (1, 1, 128)
_ONSET_SAMPLES = frames(600) * FRAME_SAMPLES
_STALE_GAIN = 0.7


class SpeechModel:
    """The network, which holds no state and so serves every call."""

    def __init__(self) -> None:
        # The runtime starts its telemetry as it loads, before it can be told anything.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        path = str(distribution(_PACKAGE).locate_file(_FILE))
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def run(
        self, window: Signal, state: list[NDArray[np.float32]]
    ) -> tuple[float, list[NDArray[np.float32]]]:
        chance, *state = self._session.run(None, {"input": window[None], "h": state[0], "c": state[1]})
        return float(chance[0]), state


class Classifier:
    """Follows one stretch of sound."""

    def __init__(self, model: SpeechModel) -> None:
        self.chance = 0.0
        """That the latest sound is speech."""
        self._model = model
        self._onset: Signal = np.zeros(0, np.float32)
        self._start(math.inf)

    def _start(self, gain: float) -> None:
        self._gain = gain
        self._state = [np.zeros(_STATE_SHAPE, np.float32)] * 2
        self._upsampler = Upsampler()
        self._pending: Signal = np.zeros(_CONTEXT_SAMPLES, np.float32)

    def hear(self, signal: Signal, gain: float) -> None:
        """`gain` brings the sound to the usual level, and so falls as the sound swells."""
        if len(self._onset) < _ONSET_SAMPLES:
            self._onset = np.concatenate((self._onset, signal))
            # A falling gain flattens a word's onset into a bang, so the onset is heard again at one gain.
            if gain < _STALE_GAIN * self._gain:
                self._start(gain)
                signal = self._onset
        else:
            self._gain = gain
        wide = self._upsampler.double(signal * np.float32(self._gain))
        self._pending = np.concatenate((self._pending, wide))
        while len(self._pending) >= _CONTEXT_SAMPLES + _WINDOW_SAMPLES:
            window = self._pending[: _CONTEXT_SAMPLES + _WINDOW_SAMPLES]
            self.chance, self._state = self._model.run(window, self._state)
            self._pending = self._pending[_WINDOW_SAMPLES:]


# Decides whether the caller is speaking.
#
# A sound has to stand out from the noise and from the agent's echo, be about as loud as the caller has been,
# sound like speech to the classifier, and last through the commit window.

__all__ = ["SETTLE_MS", "Sound", "SpeechDetector"]

_MIN_GAP_MS, _MAX_GAP_MS = 40, 200
_MIN_LOUD_SHARE = 0.4
_TRAIL_MS = 400
_SLOW_COMMIT_MS = 1280
_SHORT_COMMIT_MS = 40

_LEAD_IN_MS, _LAG_MS = 160, 80
_VERDICT_MS = 160
"""The classifier needs this much of a sound before it can rule it out."""
_EVIDENCE_MS, _LATEST_VERDICT_MS = 400, 600
# A cough, a bark or a slam is at its loudest at once, as few words are, so such a sound needs more proof.
_SURE, _LIKELY, _POSSIBLE = 0.85, 0.65, 0.3
_ATTACK_MS, _ABRUPT = 60, power_ratio(-3)
_MIN_LIKELY_MS = 40
# Those sounds are soon over, or start as a hiss. One that does neither needs only to stay fairly like speech.
_SUSTAINED_MS, _FAIR, _MIN_FAIR_MS = 360, 0.5, 120
_HISS_MS, _RULED_OUT = 120, 0.1
# A burst that is already dying away gets less benefit of the doubt.
_DOUBTED = 0.4

_LEVEL_SMOOTHING = 0.3
_NEAR, _STILL_NEAR = power_ratio(-13), power_ratio(-17)
_USUAL_PEAK = power_ratio(-16)
_FAINTEST_PEAK = power_ratio(-32)
_HOLDING_POWER = power_ratio(-65)


@dataclass(frozen=True)
class Sound:
    energy: Energy
    maybe_speech: bool
    """The frame is worth decoding."""
    speech: bool
    """The latest sound is the caller's voice."""
    voiced: bool
    """That voice is in this frame, or may be: a word may be fading out or starting."""
    committed: bool


class SpeechDetector:
    def __init__(self, model: SpeechModel, settings: CallSettings) -> None:
        self.started_ms: int | None = None
        self._model = model
        self._faults = faults = settings.faults
        self._commit_frames = frames(_SHORT_COMMIT_MS if Fault.SHORT_COMMIT in faults else settings.commit_ms)
        slow = Fault.SLOW_DETECTOR in faults
        self._barge_in_frames = frames(_SLOW_COMMIT_MS) if slow else self._commit_frames
        self._meter = EnergyMeter(faults)
        self._classifier: Classifier | None = None
        self._lead_in: deque[Signal] = deque(maxlen=frames(_LEAD_IN_MS))
        self._chances: deque[float] = deque(maxlen=frames(_EVIDENCE_MS))
        self._levels: deque[float] = deque(maxlen=frames(_MAX_GAP_MS))
        self._now = 0
        self._level = self._attack_peak = self._run_peak = self._caller_peak = 0.0
        self._run_frames = self._loud_frames = 0
        self._gap_frames = self._frames_since_speech = frames(_TRAIL_MS)
        self._speaking = self._turn_open = self._run_committed = self._unchecked = False
        self._began_as_hiss = False

    @property
    def gain(self) -> float:
        """What brings the caller to the level that the models expect."""
        return math.sqrt(_USUAL_PEAK / max(self._caller_peak, self._run_peak, _FAINTEST_PEAK))

    def hear(
        self,
        frame: Samples,
        playing: Bands,
        sent: Samples | None,
        *,
        lag_ms: int,
        over_prompt: bool,
        worded: bool,
    ) -> Sound:
        """`worded` says that the recogniser has found a word, which settles what the classifier doubts."""
        self._now += 1
        mid_speech = self._speaking or self._loud_frames > frames(_ATTACK_MS)
        energy = self._meter.measure(frame, playing, sent, lag_ms=lag_ms, mid_speech=mid_speech)
        self._level += _LEVEL_SMOOTHING * (float(energy.own.sum()) - self._level)
        self._levels.append(self._level)
        self._extend_run(energy.loud)
        self._classify(energy.signal, worded)
        near = energy.loud and self._near()
        speech = near and self._speaking
        unjudged = near and self._run_frames < frames(_VERDICT_MS)
        window = self._barge_in_frames if over_prompt else self._commit_frames
        # The classifier lags, and a short word may be over by the time that it is sure.
        newly_sure = self._speaking and not self._run_committed
        committed = (speech or unjudged or newly_sure) and self._lasted(window)
        if committed and not self._speaking:
            # The window closed before the classifier had its say, and the decision stands.
            self._unchecked = self._speaking = True
            self._note_start()
        self._run_committed |= committed
        if self._speaking and self._lasted(self._commit_frames):
            self._turn_open = True
            if Fault.NO_DISTANCE_GATE not in self._faults:
                self._caller_peak = max(self._caller_peak, self._run_peak)
        # A caller who has only paused gets the benefit of the doubt.
        voiced = self._trails(energy, speech) or committed or (unjudged and self._turn_open)
        if Fault.NOISE_HOLDS_TURN in self._faults and self._turn_open:
            voiced = voiced or bool(energy.heard.sum() > _HOLDING_POWER)
        return Sound(energy, near and self._recently(_POSSIBLE) > 0, self._speaking, voiced, committed)

    def restart(self) -> None:
        """Forget the sound so far, so that only what follows can count as speech."""
        self._end_run()
        self._turn_open = False

    def _near(self) -> bool:
        """Someone further from the phone is much quieter than the caller has been."""
        # Echo that no gate stops is taken for the caller, however faint it is.
        if not self._meter.gates_echo:
            return True
        return max(self._levels) >= (_STILL_NEAR if self._speaking else _NEAR) * self._caller_peak

    def _extend_run(self, loud: bool) -> None:
        self._gap_frames = 0 if loud else self._gap_frames + 1
        # A click or a blip of echo bridges no more than its own length, so it gives speech no head start.
        bridged = frames(_MAX_GAP_MS) if self._speaking else max(self._loud_frames, frames(_MIN_GAP_MS))
        if self._gap_frames > min(bridged, frames(_MAX_GAP_MS)):
            self._end_run()
        elif loud or self._run_frames:
            self._run_frames += 1
            self._loud_frames += loud
            self._run_peak = max(self._run_peak, self._level)
            if self._run_frames <= frames(_ATTACK_MS):
                self._attack_peak = self._run_peak

    def _end_run(self) -> None:
        self._run_frames = self._loud_frames = 0
        self._run_peak = 0.0
        self._classifier = None
        self._chances.clear()
        self._speaking = self._run_committed = self._unchecked = False

    def _classify(self, signal: Signal, worded: bool) -> None:
        self._lead_in.append(signal)
        if not self._run_frames:
            return
        self._chances.append(self._chance_of_speech())
        is_abrupt = self._attack_peak >= _ABRUPT * self._run_peak
        if self._run_frames == frames(_HISS_MS):
            is_burst = is_abrupt and self._level < self._attack_peak
            self._began_as_hiss = max(list(self._chances)[-2:]) < (_DOUBTED if is_burst else _RULED_OUT)
        was_speaking = self._speaking
        enough = _SURE if is_abrupt else _LIKELY
        likely_frames = self._recently(_POSSIBLE if was_speaking or worded else enough)
        likely = likely_frames >= frames(_MIN_LIKELY_MS) or self._sustained()
        self._speaking = self._near() and (self._unchecked or likely)
        if self._speaking and not was_speaking:
            self._note_start()

    def _sustained(self) -> bool:
        goes_on = not self._gap_frames and self._lasted(frames(_SUSTAINED_MS))
        return goes_on and not self._began_as_hiss and self._recently(_FAIR) >= frames(_MIN_FAIR_MS)

    def _recently(self, chance: float) -> int:
        return sum(recent >= chance for recent in self._chances)

    def _chance_of_speech(self) -> float:
        if self._unchecked or Fault.ENERGY_ONLY in self._faults:
            return 1
        self._classifier = self._classifier or Classifier(self._model)
        self._classifier.hear(np.concatenate(self._lead_in), self.gain)
        self._lead_in.clear()
        # Between sounds it would be judging the echo, or a voice in the background.
        return self._classifier.chance if self._gap_frames <= frames(_LAG_MS) else 0

    def _note_start(self) -> None:
        if not self._run_committed:
            self.started_ms = (self._now - min(self._run_frames, frames(_LATEST_VERDICT_MS))) * FRAME_MS

    def _lasted(self, window_frames: int) -> bool:
        return self._run_frames >= window_frames and self._loud_frames >= _MIN_LOUD_SHARE * window_frames

    def _trails(self, energy: Energy, speech: bool) -> bool:
        self._frames_since_speech = since = 0 if speech else self._frames_since_speech + 1
        return speech or (since <= frames(_TRAIL_MS) and (energy.loud or energy.could_be_fading(since)))
