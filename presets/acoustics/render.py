"""What a call's room and device do to whole clips, and the echo path that they make."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from presets.acoustics.calibration import at_unit_loss, drive_for
from presets.acoustics.catalog import DEFAULT_SHAPE, DEVICES, ROOMS, Room
from presets.acoustics.devices import through
from presets.acoustics.echo import Change, Echo
from presets.acoustics.rooms import from_direct_sound, measured_rt60_s, simulated_response
from presets.model import FRAME_MS, Conditions
from presets.path import Cache, Clips
from presets.references import is_reference, label_of

__all__ = [
    "at_microphone",
    "from_afar",
    "measured_rt60_s",
    "render_echo",
    "room_response",
    "through_microphone",
]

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
