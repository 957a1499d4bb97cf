import numpy as np
import pytest

from presets.catalog import ROOMS
from presets.rooms import room_response


@pytest.mark.parametrize("rate_hz", [8000, 16000])
@pytest.mark.parametrize("name", ROOMS)
def test_a_room_starts_with_its_direct_sound_and_decays_as_labelled(name, rate_hz):
    room = ROOMS[name]
    response = room_response(room, room.mouth_m, rate_hz)

    # T30 as ISO 3382 has it: a line fitted to the backward-integrated energy from -5 to -35 dB.
    energy = np.cumsum(response[::-1].astype(float) ** 2)[::-1]
    decay_db = 10 * np.log10(energy / energy[0])
    fitted = np.flatnonzero((decay_db <= -5) & (decay_db >= -35))
    db_per_s = np.polyfit(fitted / rate_hz, decay_db[fitted], 1)[0]
    assert -60 / db_per_s == pytest.approx(room.rt60_s, rel=0.1)
    assert np.abs(response).argmax() == 0
