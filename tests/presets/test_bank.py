import numpy as np
import pytest

from presets import g711
from presets.bank import PathBank, through_path
from presets.echo import Echo
from presets.path import Stems, Transport


def hiss(seed, length, level=0.05):
    return level * np.random.default_rng(seed).standard_normal(length, dtype=np.float32)


def test_a_clean_path_passes_the_voice_and_nothing_of_the_agent():
    voice = np.zeros(1600, np.int16)
    voice[300:500] = np.arange(-100, 100) * 300

    assert np.array_equal(
        through_path(Stems(8000, {}), (voice / 32768).astype(np.float32), hiss(0, 1600)), voice
    )


def test_too_loud_a_mix_clips_and_does_not_wrap():
    voice = np.tile(np.float32([1.5, -1.5]), 80)

    assert through_path(Stems(8000, {}), voice, 0 * voice).tolist() == [32767, -32768] * 80


@pytest.mark.parametrize("rate_hz", [8000, 16000])
@pytest.mark.parametrize("delay_ms", [20, 33, 120, 999])
@pytest.mark.parametrize("taps", [1, 2400])
def test_echo_is_the_delayed_convolution_of_what_was_played(rate_hz, delay_ms, taps):
    agent, response, delay = hiss(1, 2 * rate_hz), hiss(2, taps), delay_ms * rate_hz // 1000
    expected = np.pad(np.convolve(agent, response), (delay, 0))[: len(agent)] * 32768

    wire = through_path(Stems(rate_hz, {}, echo=Echo(response, delay)), 0 * agent, agent)

    assert np.abs(wire - expected).max() < 0.51


def test_noise_loops_through_silence():
    loop, silence = hiss(3, 480), np.zeros(1440, np.float32)

    assert np.array_equal(
        through_path(Stems(8000, {}, noise=loop), silence, silence), np.rint(np.tile(loop, 3) * 32768)
    )


@pytest.mark.parametrize(
    ("codec", "encode", "decode"),
    [("g711-ulaw", g711.encode_ulaw, g711.decode_ulaw), ("g711-alaw", g711.encode_alaw, g711.decode_alaw)],
)
def test_the_callers_leg_goes_through_its_codec(codec, encode, decode):
    voice = hiss(4, 320)
    plain = through_path(Stems(8000, {}), voice, voice)

    assert np.array_equal(
        through_path(Stems(8000, {}, transport=Transport(codec)), voice, voice), decode(encode(plain))
    )


def test_a_row_sounds_the_same_whichever_rows_come_and_go():
    calls = [
        Stems(
            8000,
            {},
            noise=hiss(i, 800) if i % 2 else None,
            echo=Echo(hiss(i, 100 * i + 1), 160 + 37 * i) if i % 3 else None,
            transport=Transport(
                ("none", "g711-ulaw", "opus", "amr-nb+gsm", "g722")[i % 5], i % 4 * 5, seed=i
            ),
            echo_control=("off", "webrtc", "off", "converging")[i % 4],
            gain_db=i % 7,
        )
        for i in range(20)
    ]
    voice, agent = hiss(100, (20, 101, 160)), hiss(101, (20, 101, 160))
    agent[:, 0] = 0
    rng, bank, live, wire = np.random.default_rng(0), PathBank(8000), [], [[] for _ in calls]
    for tick in range(100):
        if tick % 2 == 0 and tick // 2 < len(calls):
            bank.add(calls[tick // 2])
            live.append(tick // 2)
        if tick % 6 == 5:
            index = int(rng.integers(len(live)))
            bank.remove(index)
            del live[index]
        ages = [len(wire[i]) for i in live]
        for i, frame in zip(live, bank.process(voice[live, ages], agent[live, ages]), strict=True):
            wire[i].append(frame)

    for i, stems in enumerate(calls):
        alone = through_path(stems, voice[i, :-1].ravel(), agent[i, 1:].ravel())
        assert np.array_equal(np.ravel(wire[i]), alone[: 160 * len(wire[i])])


def test_gain_and_clipping_act_on_the_microphone_and_not_on_a_bridges_echo():
    voice, agent = np.full(480, 0.04, np.float32), np.full(480, 0.5, np.float32)
    device = {"gain_db": 20, "clip_dbfs": -20}

    quiet = through_path(Stems(8000, {}, **device), voice / 10, agent)
    bridged = through_path(
        Stems(8000, {}, echo=Echo(np.float32([0.5]), 160, bridge=True), **device), voice, agent
    )

    assert quiet / 32768 == pytest.approx(0.04, abs=1e-4)
    assert bridged[160:] / 32768 == pytest.approx(0.1 + 0.25, abs=1e-4)


def test_an_empty_bank_gives_no_rows():
    nothing = np.zeros((0, 160), np.float32)

    assert PathBank(8000).process(nothing, nothing).shape == (0, 160)


@pytest.mark.parametrize(
    ("stems", "cause"),
    [(Stems(16000, {}), "16000 Hz"), (Stems(8000, {}, echo=Echo(hiss(0, 1), 159)), "under one frame")],
)
def test_stems_that_cannot_be_played_are_refused_and_leave_no_row(stems, cause):
    bank = PathBank(8000)

    with pytest.raises(ValueError, match=cause):
        bank.add(stems)
    assert len(bank) == 0


def residual_db(agent, **path):
    bank = PathBank(8000)
    bank.add(Stems(8000, {}, **path))
    for frame in agent.reshape(-1, 1, 160):
        bank.process(0 * frame, frame)
    return bank.remove(0)


@pytest.mark.parametrize("control", ["converging", "webrtc"])
def test_noise_that_buries_an_echo_is_not_stored_as_echo(control):
    echo = Echo(np.float32([10 ** (-40 / 20)]), 800)

    found_db = residual_db(hiss(1, 32_000), echo=echo, noise=hiss(2, 32_000, 0.02), echo_control=control)

    assert found_db == pytest.approx(40, abs=1)


def test_what_clipping_takes_from_an_echo_is_in_the_residual():
    square = np.tile(np.float32([0.1, -0.1]), 16_000)

    assert residual_db(square, echo=Echo(np.float32([1]), 160), clip_dbfs=-35) == pytest.approx(15, abs=0.1)
