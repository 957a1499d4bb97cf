"""Each label, measured on what an agent receives over a real socket."""

import numpy as np
import pytest

from orchestrator.plan.matrix.library import load_preset
from presets.model import Preset
from tests.support.measure import hear_all

QUIET = {"noise": (), "snr_db": None}
ECHOES = ["speakerphone", "car", "kitchen-tv", "laptop", "mixing-bridge", "cheap-speaker"]
NOISY = ["office", "cafe", "poor-mobile", "laptop"]
LOSSY = Preset(noise="white", snr_db=10, loss_pct=20, loss_burst_ms=20)


def built_in(name, **changes):
    return load_preset(name).draw(1).model_copy(update=changes)


PATHS = {
    **{("echo", n): built_in(n, **QUIET, echo_control="off", echo_change_ms=None) for n in ECHOES},
    **{("left", n): built_in(n, **QUIET) for n in ("laptop", "cheap-speaker")},
    **{("noise", n): built_in(n) for n in NOISY},
    ("echo", "gain"): built_in("car", **QUIET, gain_db=-9, delay_ms=80),
    "lossy": LOSSY.draw(1),
    "lossless": LOSSY.model_copy(update={"loss_pct": 0}).draw(1),
    "jitter": Preset(jitter_ms=200).draw(1),
}


@pytest.fixture(scope="module")
def heard():
    return hear_all(PATHS, at_once=len(PATHS))


@pytest.mark.parametrize("name", [*ECHOES, "gain"])
def test_echo_has_its_labelled_loss_and_delay(heard, name):
    path, call = PATHS["echo", name], heard["echo", name]

    assert call.echo_loss_db() == pytest.approx(path.echo_loss_db, abs=1)
    assert call.recording.residual_echo_loss_db == pytest.approx(call.echo_loss_db(), abs=1)
    assert call.echo_delay_ms() == pytest.approx(path.echo_delay_ms, abs=2)


@pytest.mark.parametrize("name", ["laptop", "cheap-speaker"])
def test_the_recorded_residual_echo_is_what_the_agent_got(heard, name):
    call = heard["left", name]

    assert call.recording.residual_echo_loss_db == pytest.approx(call.echo_loss_db(), abs=1)
    assert call.echo_loss_db() > PATHS["left", name].echo_loss_db + 1


@pytest.mark.parametrize("name", NOISY)
def test_noise_has_its_labelled_snr(heard, name):
    assert heard["noise", name].snr_db() == pytest.approx(PATHS["noise", name].snr_db, abs=1)


def test_frames_are_lost_at_the_labelled_rate(heard):
    lost = heard["lossy"].lost_frames(heard["lossless"])

    assert lost.mean() == pytest.approx(0.2, abs=3 * np.sqrt(0.2 * 0.8 / len(lost)))


def test_jitter_holds_frames_back_and_loses_none(heard):
    call = heard["jitter"]
    lateness_ms = call.arrivals_s * 1000 - 20 * np.arange(len(call.arrivals_s))

    assert np.ptp(np.percentile(lateness_ms, [10, 90])) > 40
    assert len(call.received) == len(call.recording.caller)
    assert np.corrcoef(call.received, call.recording.caller)[0, 1] > 0.999
