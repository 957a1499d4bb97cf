"""Axes and `extends` laid over a preset."""

import pytest

from orchestrator.errors import InputError
from orchestrator.plan.planner import plan_matrix

AGENT = {"name": "bot", "routes": {"phone": {"protocol": "twilio", "url": "ws://127.0.0.1/"}}}


def conditions(**axes):
    plan = plan_matrix({"agent": AGENT, "matrix": {"scenario": "interrupt", **axes}})
    return [spec.conditions for spec in plan.calls() if spec.purpose == "test"]


@pytest.mark.parametrize("field", ["noise", "snr_db"])
def test_a_null_turns_a_presets_noise_off(field):
    (extended,) = conditions(preset={"name": "quiet", "extends": "office", field: None})
    (overlaid,) = conditions(preset="office", **{field: [None]})

    assert (extended.noise, extended.snr_db) == (overlaid.noise, overlaid.snr_db) == ((), None)


@pytest.mark.parametrize(
    "axis",
    [{"distortion_pct": [0, 10]}, {"distortion_pct": [10, 0]}, {"echo_source": ["acoustic", "bridge"]}],
)
def test_an_echo_setting_with_no_echo_is_refused_wherever_it_is_on_its_axis(axis):
    with pytest.raises(InputError, match="no echo for it"):
        conditions(preset="office", **axis)


def test_excluding_the_cells_with_no_echo_mends_it():
    exclude = [{"preset": "office", "distortion_pct": 10}]

    found = conditions(preset=["office", "car"], distortion_pct=[0, 10], exclude=exclude)

    assert sorted((path.name, path.distortion_pct) for path in found) == [
        ("car", 0),
        ("car", 10),
        ("office", 0),
    ]
