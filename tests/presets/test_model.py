from importlib.resources import files

import pytest
from pydantic import ValidationError
from ruamel.yaml import YAML

from presets.model import DEFAULT_ECHO_DELAY_MS, DEFAULT_NOISE, DEFAULT_SNR_DB, Conditions, Preset

LOSS = {"min": 10, "max": 40}


def test_built_in_presets_are_valid_and_clean_adds_nothing():
    presets = {
        file.name.removesuffix(".yaml"): Preset.model_validate(YAML().load(file.read_bytes()))
        for file in files("presets").joinpath("library").iterdir()
    }

    assert [preset.name for preset in presets.values()] == list(presets)
    assert presets["clean"].draw(1) == Preset().draw(2) == Conditions(name="clean")


def test_a_preset_without_ranges_shares_one_draw():
    preset = Preset(room="office")

    assert preset.draw(1) is preset.draw(2)


def test_draws_repeat_and_cover_the_range():
    preset = Preset(echo_loss_db=LOSS)
    losses = [preset.draw(seed).echo_loss_db for seed in range(500)]

    assert losses == [preset.draw(seed).echo_loss_db for seed in range(500)]
    assert 10 <= min(losses) < 11
    assert 39 < max(losses) <= 40


def test_ranging_one_field_neither_moves_nor_copies_another():
    both = Preset(echo_loss_db=LOSS, snr_db=LOSS).draw(7)

    assert both.echo_loss_db == Preset(echo_loss_db=LOSS).draw(7).echo_loss_db
    assert both.snr_db != both.echo_loss_db


@pytest.mark.parametrize(
    ("asked", "drawn"),
    [
        ({"echo_loss_db": 0}, {"echo_loss_db": 0, "echo_delay_ms": DEFAULT_ECHO_DELAY_MS}),
        ({"echo_loss_db": None, "echo_delay_ms": 120}, {}),
        ({"noise": "road"}, {"noise": ("road",), "snr_db": DEFAULT_SNR_DB}),
        ({"noise": ["white", "road"], "snr_db": 0}, {"noise": ("road", "white"), "snr_db": 0}),
        ({"snr_db": 5}, {"noise": (DEFAULT_NOISE,), "snr_db": 5}),
        ({"noise": "none", "snr_db": LOSS}, {}),
        ({"loss_burst_ms": {"min": 100, "max": 200}}, {}),
    ],
)
def test_conditions_say_exactly_what_will_be_heard(asked, drawn):
    preset = Preset(**asked)

    assert preset.draw(0) == Conditions(name="clean", **drawn)
    assert Preset.model_validate(preset.model_dump(mode="json")) == preset


@pytest.mark.parametrize(
    ("asked", "fix"),
    [
        ({"room": "ofice"}, "use office"),
        ({"device": "Handset"}, "use handset"),
        ({"noise": ["pink", "raod"]}, "use road"),
        ({"codec": "opus+amr"}, "use amr-nb"),
        ({"room": ["office"]}, "office"),
        ({"echo_loss_db": 10, "echo_delay_ms": 19}, "from 20 to"),
        ({"echo_loss_db": 10, "echo_delay_ms": {"min": 5, "max": 50}}, "from 20 to"),
        ({"echo_delay_ms": 100}, "set echo_loss_db"),
        ({"snr_db": {"min": 30, "max": 10}}, "swap"),
        ({"snr_db": {"min": 30}}, "max"),
        ({"snr_db": "10 dB"}, "no unit"),
        ({"snr_db": True}, "no unit"),
        ({"snr_db": float("nan")}, "from -10 to"),
        ({"loss_pct": 51}, "from 0 to 50"),
        ({"echo_source": "bridge"}, "set echo_loss_db too"),
    ],
)
def test_a_wrong_value_gives_one_error_with_its_fix(asked, fix):
    with pytest.raises(ValidationError) as caught:
        Preset(**asked)

    (error,) = caught.value.errors()
    assert fix in error["msg"].partition(". Fix: ")[2]


@pytest.mark.parametrize(("delay_ms", "refused"), [({"min": 30, "max": 90}, True), (50, False)])
def test_an_echo_sooner_than_its_codec_and_canceller_allow_is_a_conflict(delay_ms, refused):
    preset = Preset(echo_loss_db=20, echo_delay_ms=delay_ms, codec="amr-nb", echo_control="webrtc")

    assert bool(preset.conflict()) is refused


def test_a_drawn_reverberation_time_is_one_of_few():
    drawn = {Preset(rt60_s={"min": 0.3, "max": 0.5}).draw(seed).rt60_s for seed in range(200)}

    assert drawn == {0.3, 0.35, 0.4, 0.45, 0.5}
