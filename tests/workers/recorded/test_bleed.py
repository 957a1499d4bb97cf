import numpy as np
import pytest

from tests.support.mixtures import Conditions, conversation, save, synthesised
from workers.recorded.bleed import unmix
from workers.recorded.reading import open_tracks
from workers.recorded.spectra import samples_of


@pytest.mark.parametrize("echo_loss_db", [18, 21, 23])
def test_prompt_echo_on_a_quiet_callers_channel_leaves_the_agent_its_speech(echo_loss_db, tmp_path):
    rng = np.random.default_rng(1)
    call = conversation(synthesised("brisk"), synthesised("calm"), [None], rng, caller_ms=100)
    conditions = Conditions(caller_dbfs=-42, snr_db=25, echo_loss_db=echo_loss_db, crosstalk_loss_db=30)
    with open_tracks(save(call, conditions, tmp_path / "call.wav", rng)) as tracks:
        pair = tracks.read(0, tracks.length)

    taken = pair[1] - samples_of(unmix(pair)[1].own)[: len(pair[1])]

    assert 10 * np.log10(taken.var() / pair[1].var()) < -25
