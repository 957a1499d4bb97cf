"""Room impulse responses: early reflections from pyroomacoustics, and a diffuse tail."""

import math

import numpy as np
from numpy.typing import NDArray

from presets.catalog import Point, Room

_SOUND_M_PER_S = 343.0
_SIXTY_DB = 6 * math.log(10)
_MAX_EARLY_S = 0.08  # Image sources grow with the cube of time, and by now they are as dense as noise.
_MIN_TAIL_DB = -20  # Against the direct sound. A weaker tail leaves T30 too little decay to fit.
_RT60_TOLERANCE = 0.01
_MAX_CORRECTIONS = 30
_MAX_RECORDED_S = 5


def simulated_response(room: Room, source_m: Point, rate_hz: int) -> NDArray[np.float32]:
    """From a source to the microphone. Sample 0 is the direct sound, at a gain of 1."""
    seconds = np.arange(round(1.2 * room.rt60_s * rate_hz)) / rate_hz
    early_s = min(_MAX_EARLY_S, room.rt60_s / 8)
    handover = np.pi / 2 * np.clip(2 * seconds / early_s - 1, 0, 1)
    early = _reflections(room, source_m, early_s, rate_hz)
    tail = np.sin(handover) * _diffuse(room, source_m, seconds, rate_hz)
    response = tail * max(1, 10 ** (_MIN_TAIL_DB / 20) / np.linalg.norm(tail))
    response[: len(early)] += early * np.cos(handover[: len(early)])

    # Formulas only estimate the decay, so measure it and damp the response by what is missing.
    reverberation = np.linalg.norm(response[1:])
    for _ in range(_MAX_CORRECTIONS):
        measured_s = measured_rt60_s(response, rate_hz)
        if abs(measured_s / room.rt60_s - 1) <= _RT60_TOLERANCE:
            return response.astype(np.float32)
        response *= np.exp(-_SIXTY_DB / 4 * (1 / room.rt60_s - 1 / measured_s) * seconds)
        response[1:] *= reverberation / np.linalg.norm(response[1:])
    raise ValueError(f"a room of {room.size_m} m cannot be given an RT60 of {room.rt60_s} s")


def from_direct_sound(recorded: NDArray[np.float32], rate_hz: int) -> NDArray[np.float32]:
    """A user's response, cut and scaled so that sample 0 is the direct sound, at a gain of 1."""
    size = np.abs(recorded)
    # The first arrival, which need not be the strongest.
    rise = int(np.argmax(size >= size.max() / 4))
    direct = rise + int(size[rise : rise + rate_hz // 1000].argmax())
    return np.asarray(recorded[direct:][: _MAX_RECORDED_S * rate_hz] / recorded[direct], np.float32)


def measured_rt60_s(response: NDArray[np.floating], rate_hz: int) -> float:
    """T30: from a line through the remaining energy between -5 and -35 dB. 0 where nothing decays."""
    remaining = np.cumsum(np.square(response[::-1], dtype=np.float64))[::-1]
    share = remaining / remaining[0]
    fitted = np.flatnonzero((share <= 10**-0.5) & (share >= 10**-3.5))
    if len(fitted) < 2 or share[fitted[0]] == share[fitted[-1]]:
        return 0.0
    return float(-6 / np.polyfit(fitted / rate_hz, np.log10(share[fitted]), 1)[0])


def _reflections(room: Room, source_m: Point, length_s: float, rate_hz: int) -> NDArray[np.float64]:
    import pyroomacoustics as pra

    # Eyring's formula, which unlike Sabine's has an answer for a short decay in a large room.
    walls_per_s = _SOUND_M_PER_S * sum(1 / side for side in room.size_m) / 2
    absorption = 1 - math.exp(-_SIXTY_DB / room.rt60_s / walls_per_s)
    offset_m = np.subtract(source_m, room.microphone_m)
    distance_m = float(np.linalg.norm(offset_m))
    reach_m = distance_m + _SOUND_M_PER_S * length_s
    order = math.ceil(reach_m * math.hypot(*(1 / side for side in room.size_m))) + 2
    # Threads would sum the reflections in an order that depends on the machine.
    pra.constants.set("num_threads", 1)
    shoebox = pra.ShoeBox(room.size_m, fs=rate_hz, materials=pra.Material(absorption), max_order=order)
    # Moving the source by about 2 cm at most puts the direct sound on one sample, so onsets stay exact.
    travel = distance_m / shoebox.c * rate_hz
    shoebox.add_source(room.microphone_m + offset_m * round(travel) / travel)
    shoebox.add_microphone(room.microphone_m)
    shoebox.compute_rir()
    direct = pra.constants.get("frac_delay_length") // 2 + round(travel)
    response = shoebox.rir[0][0][direct:][: math.ceil(length_s * rate_hz)]
    return np.asarray(response / response[0], np.float64)


def _diffuse(room: Room, source_m: Point, seconds: NDArray[np.floating], rate_hz: int) -> NDArray[np.float64]:
    """Noise with the energy that image sources would bring: one to each room's volume of space."""
    sphere_m2 = 4 * math.pi * math.dist(source_m, room.microphone_m) ** 2
    power = sphere_m2 * _SOUND_M_PER_S / math.prod(room.size_m) / rate_hz
    noise = np.random.default_rng([round(1000 * metres) for metres in source_m]).standard_normal(len(seconds))
    return np.asarray(noise * np.sqrt(power * np.exp(-_SIXTY_DB * seconds / room.rt60_s)), np.float64)
