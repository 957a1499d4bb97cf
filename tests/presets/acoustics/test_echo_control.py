import numpy as np
import pytest

from presets.acoustics.control import make_canceller
from presets.catalog import echo_control_lag_ms
from tests.support.acoustics import echo_of, echo_path, frames_played, lag_of, level_db, speech

RATES = [8000, 16000]
CONTROLS = ["converging", "webrtc"]


def cancelled(control, microphone, agent, rate_hz):
    canceller = make_canceller(control, rate_hz)
    pairs = zip(microphone.reshape(-1, rate_hz // 50), frames_played(agent, rate_hz), strict=True)
    return np.concatenate([canceller.process(*pair) for pair in pairs])


def speakerphone_echo(agent, rate_hz, **fields):
    return echo_of(agent, echo_path(rate_hz, room="meeting-room", device="speakerphone", **fields), rate_hz)


def removed_db(control, rate_hz, seconds, **fields):
    """For each second of an agent that talks alone."""
    agent = speech("ljspeech", rate_hz, seconds)
    echo = speakerphone_echo(agent, rate_hz, **fields)
    left = cancelled(control, echo, agent, rate_hz)
    return [
        level_db(a) - level_db(b) for a, b in zip(*(np.split(x, seconds) for x in (echo, left)), strict=True)
    ]


def test_off_is_no_canceller_and_no_lag():
    assert make_canceller("off", 8000) is None
    assert echo_control_lag_ms("off") == 0


@pytest.mark.parametrize("rate_hz", RATES)
@pytest.mark.parametrize("control", CONTROLS)
def test_a_caller_alone_passes_at_their_level_with_the_stated_lag(control, rate_hz):
    caller = speech("ljspeech", rate_hz, 4)
    hiss = np.random.default_rng(0).normal(0, 0.05, rate_hz).astype(np.float32)

    assert level_db(cancelled(control, caller, 0 * caller, rate_hz)) == pytest.approx(level_db(caller), abs=1)
    assert (
        lag_of(cancelled(control, hiss, 0 * hiss, rate_hz), hiss)
        == echo_control_lag_ms(control, rate_hz) * rate_hz / 1000
    )


@pytest.mark.parametrize("rate_hz", RATES)
@pytest.mark.parametrize("delay_ms", [29, 40, 150, 400])
def test_webrtc_removes_most_echo_without_being_told_the_delay(delay_ms, rate_hz):
    assert min(removed_db("webrtc", rate_hz, 6, echo_delay_ms=delay_ms)[1:]) > 20


@pytest.mark.parametrize("rate_hz", RATES)
@pytest.mark.parametrize("delay_ms", [40, 400])
def test_converging_starts_from_nothing_and_improves(delay_ms, rate_hz):
    removed = removed_db("converging", rate_hz, 8, echo_delay_ms=delay_ms)
    assert removed[0] < 6 < removed[2] < removed[7]
    assert removed[7] > 18


def test_converging_starts_again_after_the_path_changes():
    removed = removed_db("converging", 8000, 14, echo_change_ms=7000)
    assert removed[7] < 6
    assert min(removed[6], removed[13]) > 15


@pytest.mark.parametrize("onset_s", [0, 6])
def test_converging_neither_eats_the_caller_nor_diverges_in_double_talk(onset_s):
    agent = speech("ljspeech", 8000, 14)
    caller = np.pad(speech("john", 8000, 4), (onset_s * 8000, (10 - onset_s) * 8000))
    echo = speakerphone_echo(agent, 8000)
    out = cancelled("converging", echo + caller, agent, 8000)
    both, last = slice(onset_s * 8000, (onset_s + 4) * 8000), slice(-16_000, None)

    assert out @ caller / (caller @ caller) == pytest.approx(1, abs=0.05)
    assert level_db((out - caller)[both]) < level_db(echo[both]) + (-10 if onset_s else 1)
    assert level_db(out[last]) < level_db(echo[last]) - 15


def test_converging_leaves_a_caller_alone_where_there_is_no_echo():
    caller = speech("john", 8000)
    out = cancelled("converging", caller, speech("ljspeech", 8000), 8000)
    assert np.linalg.norm(out - caller) < 0.1 * np.linalg.norm(caller)


@pytest.mark.parametrize("control", CONTROLS)
def test_a_canceller_repeats_exactly(control):
    agent = speech("john", 8000, 2)
    echo = speakerphone_echo(agent, 8000)
    assert np.array_equal(cancelled(control, echo, agent, 8000), cancelled(control, echo, agent, 8000))
