"""Room impulse responses, simulated by pyroomacoustics."""

import numpy as np
from numpy.typing import NDArray

from presets.catalog import Point, Room

_RT60_TOLERANCE = 0.02
_MAX_CORRECTIONS = 12


def room_response(room: Room, source_m: Point, rate_hz: int) -> NDArray[np.float32]:
    """From a source to the microphone. Sample 0 is the direct sound, at a gain of 1."""
    import pyroomacoustics as pra

    absorption, order = pra.inverse_sabine(room.rt60_s, room.size_m)
    # Sabine's formula only estimates what the simulation gives, so measure and correct. The measure is
    # taken from the mouth whatever the source, so that voice and echo meet the same walls.
    for _ in range(_MAX_CORRECTIONS):
        voice = _simulate(room, room.mouth_m, absorption, order, rate_hz)
        ratio = pra.experimental.measure_rt60(voice, rate_hz, decay_db=30) / room.rt60_s
        if abs(ratio - 1) <= _RT60_TOLERANCE:
            return (
                voice if source_m == room.mouth_m else _simulate(room, source_m, absorption, order, rate_hz)
            )
        absorption = 1 - (1 - absorption) ** ratio
    raise ValueError(f"a room of {room.size_m} m cannot be given an RT60 of {room.rt60_s} s")


def _simulate(
    room: Room, source_m: Point, absorption: float, order: int, rate_hz: int
) -> NDArray[np.float32]:
    import pyroomacoustics as pra

    # Threads would sum the reflections in an order that depends on the machine.
    pra.constants.set("num_threads", 1)
    shoebox = pra.ShoeBox(room.size_m, fs=rate_hz, materials=pra.Material(absorption), max_order=order)
    # Moving the source by about 2 cm at most puts the direct sound on one sample, so onsets stay exact.
    offset_m = np.subtract(source_m, room.microphone_m)
    travel = np.linalg.norm(offset_m) / shoebox.c * rate_hz
    shoebox.add_source(room.microphone_m + offset_m * round(travel) / travel)
    shoebox.add_microphone(room.microphone_m)
    shoebox.compute_rir()
    direct = pra.constants.get("frac_delay_length") // 2 + round(travel)
    response = shoebox.rir[0][0][direct:][: round(1.2 * room.rt60_s * rate_hz)]
    return np.asarray(response / response[0], np.float32)
