"""What a call's room and device do to whole clips, and the echo path that has the loss on its label."""

from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from presets.acoustics.rooms import from_direct_sound, simulated_response
from presets.catalog import DEFAULT_SHAPE, DEVICES, MAX_DISTORTION_PCT, ROOMS, Room, Transducer
from presets.echo import Change, Echo
from presets.model import FRAME_MS, Conditions, is_reference, label_of
from presets.path import Cache, Clips

# What a microphone or loudspeaker does to a whole clip.

_RING_MS = 20


def through(samples: NDArray[np.float32], transducer: Transducer, rate_hz: int) -> NDArray[np.float32]:
    """Longer than `samples`, by the time that the filters ring."""
    from audiomentations import Compose, HighPassFilter, LowPassFilter, PeakingFilter

    low_hz, high_hz = transducer.low_hz, transducer.high_hz
    peak_hz, peak_db = transducer.peak_hz, transducer.peak_db
    # Each range holds one value, so nothing is left to audiomentations' global random state.
    filters = [
        HighPassFilter(low_hz, low_hz, min_rolloff=12, max_rolloff=12, p=1),
        PeakingFilter(peak_hz, peak_hz, peak_db, peak_db, 1, 1, p=1),
    ]
    if high_hz < rate_hz / 2:
        filters.append(LowPassFilter(high_hz, high_hz, min_rolloff=24, max_rolloff=24, p=1))
    # The filters start as if their first sample had always been there, so that one must be silence.
    padded = np.pad(samples, (1, _RING_MS * rate_hz // 1000))
    return np.asarray(Compose(filters)(padded, rate_hz)[1:], np.float32)


# How an echo path is made to have the loss and the distortion on its label.

_TAIL_MS = 300  # Every 20 ms more costs every frame of the call.
_COLOUR_DB = 1.0
_SMOOTHING_HZ = 30
_TONE_DBFS = -20


def at_unit_loss(response: NDArray[np.float32], rate_hz: int) -> NDArray[np.float32]:
    """The response cut short, softened and scaled, so that any voice comes out as loud as it went in.

    A small loudspeaker takes several dB more from a low voice than from a high one, and the agent's voice
    is not known beforehand. So broad colouration is held within a limit; reflections are kept.
    """
    from scipy.ndimage import gaussian_filter1d

    length = min(len(response) + _RING_MS * rate_hz // 1000, _TAIL_MS * rate_hz // 1000)
    hz = np.fft.rfftfreq(rate_hz, 1 / rate_hz)
    # Roughly the long-term spectrum of speech: a hump from 150 to 600 Hz that falls 9 dB an octave.
    speech = hz**6 / (hz**6 + 150.0**6) / (1 + (hz / 600) ** 3)

    def relative_power(taps: NDArray[np.floating]) -> tuple[NDArray[np.float64], float]:
        power = np.abs(np.fft.rfft(taps, rate_hz)) ** 2
        mean = float(np.average(power, weights=speech))
        return power / mean, mean

    taps = response[:length].astype(np.float64)
    broad = gaussian_filter1d(relative_power(taps)[0], _SMOOTHING_HZ, mode="mirror")
    colour_db = 10 * np.log10(broad + 1e-4)
    wanted_db = _COLOUR_DB * np.tanh(colour_db / 6)
    taps = np.fft.irfft(np.fft.rfft(taps, rate_hz) * _minimum_phase(wanted_db - colour_db))[:length]
    return np.asarray(taps / np.sqrt(relative_power(taps)[1]), np.float32)


def drive_for(distortion_pct: float) -> float:
    """The `drive` at which tanh(drive * x) gives a tone at -20 dBFS that much harmonic distortion."""
    if not 0 <= distortion_pct <= MAX_DISTORTION_PCT:
        raise ValueError(f"a distortion of {distortion_pct:g}% is outside 0 to {MAX_DISTORTION_PCT}")
    return float(np.interp(distortion_pct, *_distortion_by_drive(), left=0))


@cache
def _distortion_by_drive() -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    drives = np.geomspace(0.05, 100, 128)
    tone = np.sqrt(2) * 10 ** (_TONE_DBFS / 20) * np.sin(2 * np.pi * np.arange(256) / 256)
    harmonics = np.abs(np.fft.rfft(np.tanh(np.outer(drives, tone))))
    return 100 * np.linalg.norm(harmonics[:, 2:], axis=1) / harmonics[:, 1], drives


def _minimum_phase(gain_db: NDArray[np.float64]) -> NDArray[np.complex128]:
    """The filter with these gains that adds no delay, by folding the cepstrum."""
    cepstrum = np.fft.irfft(gain_db * np.log(10) / 20)
    half = len(cepstrum) // 2
    cepstrum[1:half] *= 2
    cepstrum[half + 1 :] = 0
    return np.asarray(np.exp(np.fft.rfft(cepstrum)), np.complex128)


# What a call's room and device do to whole clips, and the echo path that they make.


_LOUDSPEAKER_OFFSET_M = (-0.07, -0.04, -0.02)
_MOVED_OFFSET_M = (0.05, -0.09, 0.03)
_CHANGE_ADDS_MS = (20, 40)
_AFAR_DIRECT_GAIN = 0.25


def room_response(conditions: Conditions, rate_hz: int, cache: Cache, clips: Clips) -> NDArray[np.float32]:
    """From the mouth to the microphone. Sample 0 is the direct sound, at a gain of 1."""
    if is_reference(conditions.room):
        return cache(
            ("recorded room", conditions.room, rate_hz), lambda: _recorded(conditions.room, rate_hz, clips)
        )
    room = _room(conditions)
    if room is None:
        return np.ones(1, np.float32)
    return cache(("room", room, rate_hz), lambda: simulated_response(room, room.mouth_m, rate_hz))


def through_microphone(
    samples: NDArray[np.float32], conditions: Conditions, rate_hz: int
) -> NDArray[np.float32]:
    if conditions.device == "none":
        return samples
    return through(samples, DEVICES[conditions.device].microphone, rate_hz)


def at_microphone(
    dry: NDArray[np.float32], conditions: Conditions, rate_hz: int, cache: Cache, clips: Clips
) -> NDArray[np.float32]:
    """The caller's own voice: it starts where `dry` does, and runs on for the room's tail."""
    wet = _convolve(dry, room_response(conditions, rate_hz, cache, clips))
    return through_microphone(wet, conditions, rate_hz)


def from_afar(
    samples: NDArray[np.float32], conditions: Conditions, rate_hz: int, cache: Cache, clips: Clips
) -> NDArray[np.float32]:
    """A sound from across the room, at no particular level."""
    if is_reference(conditions.room):
        # Distance weakens the direct sound and leaves the reverberation as it is.
        response = room_response(conditions, rate_hz, cache, clips).copy()
        response[: rate_hz // 1000] *= _AFAR_DIRECT_GAIN
    else:
        room = _room(conditions) or ROOMS[DEFAULT_SHAPE]
        response = cache(("afar", room, rate_hz), lambda: simulated_response(room, room.afar_m, rate_hz))
    return through_microphone(_convolve(samples, response / np.linalg.norm(response)), conditions, rate_hz)


def render_echo(
    conditions: Conditions, seed: int, rate_hz: int, cache: Cache, clips: Clips, *, lag_samples: int
) -> Echo | None:
    """The loss and delay are those at the agent, so the device's gain and `lag_samples` are allowed for."""
    loss_db, delay_ms = conditions.echo_loss_db, conditions.echo_delay_ms
    if loss_db is None or delay_ms is None:
        return None
    per_ms = rate_hz // 1000
    delay_samples = round(delay_ms * per_ms) - lag_samples
    if delay_samples < FRAME_MS * per_ms:
        raise ValueError(
            f"an echo delay of {delay_ms:g} ms leaves under one frame once the path's own lag is taken off."
            f" Fix: use {FRAME_MS + lag_samples / per_ms:g} ms or more"
        )
    bridge = conditions.echo_source == "bridge"
    gain = np.float32(10 ** (-(loss_db if bridge else loss_db + conditions.gain_db) / 20))

    def response(*, moved: bool) -> NDArray[np.float32]:
        if bridge:
            return np.full(1, gain)
        return gain * _echo_response(conditions, rate_hz, cache, clips, moved=moved)

    change = None
    if conditions.echo_change_ms is not None:
        added = round(np.random.default_rng(seed % 2**64).uniform(*_CHANGE_ADDS_MS) * per_ms)
        change = Change(
            round(conditions.echo_change_ms * per_ms), response(moved=True), delay_samples + added
        )
    drive = 0 if bridge else drive_for(conditions.distortion_pct)
    return Echo(response(moved=False), delay_samples, drive, change, bridge)


def _echo_response(
    conditions: Conditions, rate_hz: int, cache: Cache, clips: Clips, *, moved: bool
) -> NDArray[np.float32]:
    recorded = conditions.room if is_reference(conditions.room) else None
    room = None if recorded else _room(conditions)
    device = None if conditions.device == "none" else DEVICES[conditions.device]
    if not (recorded or room or device):
        return np.ones(1, np.float32)

    def make() -> NDArray[np.float32]:
        if room is not None:
            x, y, z = np.add(room.microphone_m, _MOVED_OFFSET_M if moved else _LOUDSPEAKER_OFFSET_M).tolist()
            response = simulated_response(room, (x, y, z), rate_hz)
        else:
            response = room_response(conditions, rate_hz, cache, clips)
            if moved:  # There is one recording, so its reflections are made to come 1 ms later.
                direct, reflections = np.split(response, [rate_hz // 1000])
                response = np.concatenate([direct, np.zeros_like(direct), reflections])
        if device is not None:
            response = through(through(response, device.loudspeaker, rate_hz), device.microphone, rate_hz)
        return at_unit_loss(response, rate_hz)

    return cache(("echo", recorded or room, device, moved, rate_hz), make)


def _room(conditions: Conditions) -> Room | None:
    if conditions.rt60_s is None:
        return None if conditions.room == "none" else ROOMS[conditions.room]
    shape = DEFAULT_SHAPE if conditions.room == "none" else conditions.room
    return replace(ROOMS[shape], rt60_s=conditions.rt60_s)


def _recorded(reference: str, rate_hz: int, clips: Clips) -> NDArray[np.float32]:
    responses = list(clips(reference, rate_hz).values())
    if len(responses) != 1 or not responses[0].any():
        raise ValueError(f"{label_of(reference)} is not one impulse response. Fix: name one file, with sound")
    return from_direct_sound(responses[0], rate_hz)


def _convolve(samples: NDArray[np.float32], response: NDArray[np.floating]) -> NDArray[np.float32]:
    if len(response) == 1:
        return samples
    from scipy.signal import fftconvolve

    return np.asarray(fftconvolve(samples, response), np.float32)
