import pickle

import numpy as np
import pytest
import soundfile
import soxr
from scipy.signal import fftconvolve

from presets.catalog import DEVICES, ROOMS
from presets.echo import Echo, EchoBank
from tests.support.acoustics import echo_of, echo_path, lag_of, level_db, speech
from tests.support.mixtures import SHARED_AUDIO, if_recorded, synthesised

RATES = [8000, 16000]


def tone(hz, rate_hz, seconds):
    return (0.1 * np.sqrt(2) * np.sin(2 * np.pi * hz * np.arange(seconds * rate_hz) / rate_hz)).astype("f4")


def loss_db(agent, response):
    return 10 * np.log10(np.sum(agent**2) / np.sum(fftconvolve(agent, response) ** 2))


@pytest.mark.parametrize("rate_hz", RATES)
@pytest.mark.parametrize("room", ["none", *ROOMS])
def test_every_room_and_device_has_the_loss_and_delay_asked_for_a_low_and_a_high_voice(room, rate_hz):
    for agent in (speech("john", rate_hz), speech("ljspeech", rate_hz)):
        for device in ["none", *DEVICES]:
            path = echo_path(rate_hz, room=room, device=device)
            echo = np.pad(fftconvolve(agent[: 2 * rate_hz], path.response), (path.delay_samples, 0))
            assert loss_db(agent, path.response) == pytest.approx(10, abs=1), device
            assert lag_of(echo, agent[: 2 * rate_hz]) * 1000 / rate_hz == pytest.approx(100, abs=2), device


def synthesised_agents():
    """In the telephone's band, with pauses."""
    for persona in "calm", "brisk", "formal":
        said = np.concatenate([np.pad(phrase, (0, 8000)) for phrase in synthesised(persona)])
        yield soxr.resample(soxr.resample(said, 16000, 8000), 8000, 16000)


def production_agents():
    return (soundfile.read(file, dtype="float32")[0][:, 1] for file in SHARED_AUDIO.glob("calls/agent-*"))


@pytest.mark.parametrize("agents", [synthesised_agents, *if_recorded(production_agents)])
@pytest.mark.parametrize("room", ["none", *ROOMS])
def test_the_loss_holds_for_an_agents_side_of_a_call(room, agents):
    paths = [echo_path(16000, room=room, device=device) for device in DEVICES]
    losses = [loss_db(agent, path.response) for agent in agents() for path in paths]
    assert 9 < min(losses) <= max(losses) < 11


@pytest.mark.parametrize("voice", ["john", "ljspeech"])
def test_the_loss_holds_through_a_users_response_before_and_after_a_change(voice):
    decay = np.random.default_rng(1).normal(0, 0.05, 4000) * 10 ** (-3 * np.arange(4000) / 4000)
    recorded = np.concatenate([np.zeros(300), [1], decay]).astype(np.float32)
    room = "room.wav#" + "c" * 64
    path = echo_path(8000, room=room, device="laptop", echo_change_ms=1, clips=lambda *_: {"room": recorded})

    for response in (path.response, path.change.response):
        assert loss_db(speech(voice, 8000), response) == pytest.approx(10, abs=1)
        assert np.abs(response).argmax() < 16


@pytest.mark.parametrize(("delay", "taps"), [(160, 1), (161, 700), (999, 161)])
def test_echo_is_the_delayed_convolution_of_what_was_played(delay, taps):
    agent, response = (np.random.default_rng(n).normal(0, 0.1, n).astype(np.float32) for n in (3200, taps))
    expected = np.pad(np.convolve(agent, response), (delay, 0))[:3200]
    assert echo_of(agent, Echo(response, delay), 8000) == pytest.approx(expected, abs=1e-5)


def test_the_devices_gain_and_later_lag_are_allowed_for():
    path = echo_path(8000, echo_loss_db=14, gain_db=6, lag_samples=88)
    assert path.response == pytest.approx([0.1])
    assert path.delay_samples == 800 - 88


def test_a_lag_that_leaves_under_a_frame_is_refused_with_the_delay_that_would_do():
    assert echo_path(8000, echo_delay_ms=31, lag_samples=88).delay_samples == 160
    with pytest.raises(ValueError, match="use 31 ms or more"):
        echo_path(8000, echo_delay_ms=30.8, lag_samples=88)


@pytest.mark.parametrize("rate_hz", RATES)
@pytest.mark.parametrize("distortion_pct", [1, 10, 30])
def test_a_tone_comes_back_with_the_distortion_asked(distortion_pct, rate_hz):
    echo = echo_of(tone(313, rate_hz, 2), echo_path(rate_hz, distortion_pct=distortion_pct), rate_hz)
    harmonics = np.abs(np.fft.rfft(echo[rate_hz:]))[313::313]
    assert 100 * np.linalg.norm(harmonics[1:]) / harmonics[0] == pytest.approx(distortion_pct, rel=0.05)


@pytest.mark.parametrize("scale", [0.2, 2])
@pytest.mark.parametrize("voice", ["john", "ljspeech"])
def test_heavy_distortion_leaves_the_loss_and_delay_alone_however_loud_the_agent(voice, scale):
    agent = np.pad(scale * speech(voice, 8000), (0, 8000))
    echo = echo_of(agent, echo_path(8000, room="kitchen", device="laptop", distortion_pct=30), 8000)
    assert level_db(agent) - level_db(echo) == pytest.approx(10, abs=1)
    assert lag_of(echo, agent) == pytest.approx(800, abs=16)


@pytest.mark.parametrize("room", ["car", "hall"])
def test_a_path_changes_on_time_to_a_longer_one_of_the_same_loss(room):
    agent = np.tile(np.pad(speech("ljspeech", 8000), (0, 8000)), 2)
    path = echo_path(8000, room=room, device="speakerphone", echo_change_ms=11_000)
    before, after = np.split(echo_of(agent, path, 8000), 2)

    assert lag_of(before, agent[:88_000]) == pytest.approx(800, abs=16)
    assert 800 + 160 <= lag_of(after, agent[:88_000]) <= 800 + 320 + 16
    assert level_db(agent) - level_db(after) == pytest.approx(10, abs=1)
    assert not np.allclose(path.response[:400], path.change.response[:400], atol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_a_change_makes_no_click(seed):
    agent = tone(113, 8000, 1)
    steady = echo_of(agent, echo_path(8000), 8000)
    changed = echo_of(agent, echo_path(8000, seed=seed, echo_change_ms=500), 8000)

    assert np.array_equal(changed[:4000], steady[:4000])
    assert not np.allclose(changed[4160:4320], steady[4160:4320], atol=1e-3)
    assert np.abs(np.diff(changed)).max() < 1.6 * np.abs(np.diff(steady)).max()


def test_a_bridge_returns_an_exact_copy_whatever_the_room_and_device():
    agent = speech("john", 8000, 1)
    fields = {"room": "hall", "device": "laptop", "distortion_pct": 20, "gain_db": 9, "echo_loss_db": 20}
    path = echo_path(8000, echo_source="bridge", **fields)

    assert path.bridge
    assert echo_of(agent, path, 8000)[800:] == pytest.approx(0.1 * agent[:-800], abs=1e-6)


def test_each_of_many_rows_that_come_and_go_is_its_own_delayed_convolution():
    rng, bank, live = np.random.default_rng(0), EchoBank(160), []
    for tick in range(90):
        if tick < 40:
            echo = Echo(rng.normal(0, 0.05, rng.integers(1, 400)).astype("f4"), int(rng.integers(480, 1000)))
            bank.add(echo)
            live.append((echo, [], []))
        elif tick % 3 == 0:
            bank.remove(index := int(rng.integers(len(live))))
            del live[index]
        frames = rng.normal(0, 0.1, (len(live), 160)).astype("f4")
        for (_, played, heard), frame, returned in zip(live, frames, bank.process(frames), strict=True):
            played.append(frame)
            heard.append(returned)

    for echo, played, heard in live:
        expected = np.pad(fftconvolve(np.ravel(played), echo.response), (echo.delay_samples - 160, 0))
        assert np.allclose(np.ravel(heard), expected[: 160 * len(heard)], atol=1e-5)


def test_a_row_is_the_same_alone_as_pickled_among_others_that_come_and_go():
    agent = speech("john", 8000, 2)
    path = echo_path(8000, room="office", distortion_pct=10, echo_change_ms=700)
    bank = EchoBank(160)
    bank.add(echo_path(8000, room="hall", distortion_pct=30))
    bank.add(pickle.loads(pickle.dumps(path)))

    frames = np.pad(agent, (160, 0))[:-160].reshape(-1, 160)
    shared = [bank.process(np.stack([frame[::-1], frame]))[1] for frame in frames[:50]]
    bank.remove(0)
    shared += [bank.process(frame[None])[0] for frame in frames[50:]]

    assert np.array_equal(np.concatenate(shared), echo_of(agent, path, 8000))
