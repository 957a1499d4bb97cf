"""Room impulse responses, simulated by pyroomacoustics."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from presets.catalog import Point, Room

_RT60_TOLERANCE = 0.02
_MAX_CORRECTIONS = 12


def room_response(room: Room, source_m: Point, rate_hz: int) -> NDArray[np.float32]:
    """From a source to the microphone. Sample 0 is the direct sound, at a gain of 1."""
    import pyroomacoustics as pra

    # Threads would sum the reflections in an order that depends on the machine.
    pra.constants.set("num_threads", 1)
    absorption, order = pra.inverse_sabine(room.rt60_s, room.size_m)
    # Sabine's formula only estimates what the simulation gives, so measure and correct.
    for _ in range(_MAX_CORRECTIONS):
        shoebox = pra.ShoeBox(room.size_m, fs=rate_hz, materials=pra.Material(absorption), max_order=order)
        lead = pra.constants.get("frac_delay_length") // 2
        response = _simulate(shoebox, room.microphone_m, source_m, lead)[: round(1.2 * room.rt60_s * rate_hz)]
        ratio = pra.experimental.measure_rt60(response, rate_hz, decay_db=30) / room.rt60_s
        if abs(ratio - 1) <= _RT60_TOLERANCE:
            return response
        absorption = 1 - (1 - absorption) ** ratio
    raise ValueError(f"a room of {room.size_m} m cannot be given an RT60 of {room.rt60_s} s")


def _simulate(shoebox: Any, microphone_m: Point, source_m: Point, lead: int) -> NDArray[np.float32]:
    # Moving the source by up to 2 cm puts the direct sound on one sample, so that onsets stay exact.
    offset_m = np.subtract(source_m, microphone_m)
    travel = np.linalg.norm(offset_m) / shoebox.c * shoebox.fs
    shoebox.add_source(microphone_m + offset_m * round(travel) / travel)
    shoebox.add_microphone(microphone_m)
    shoebox.compute_rir()
    response = shoebox.rir[0][0][lead + round(travel) :]
    return np.asarray(response / response[0], np.float32)
