import hashlib
import subprocess
import sys
from itertools import islice

import numpy as np
import pytest
from scipy.signal import correlate

from presets import g711
from presets.catalog import CODECS, lag_ms
from presets.transport.link import Transport, lag_samples, make_link
from presets.transport.network import lost

CHAINS = [*CODECS, "amr-nb+g711-ulaw", "opus+gsm+g722"]
both_rates = pytest.mark.parametrize("rate_hz", [8000, 16000])


def rms(samples):
    return np.sqrt(np.mean(np.square(samples, dtype=float), axis=-1))


def tone(hz, rate_hz):
    return np.rint(8000 * np.sin(2 * np.pi * hz * np.arange(rate_hz) / rate_hz)).astype(np.int16)


def test_a_link_that_would_change_nothing_is_not_made():
    assert make_link(Transport(loss_burst_ms=100, seed=3), 8000) is None


@both_rates
@pytest.mark.parametrize("codec", CHAINS)
def test_sound_comes_out_whole_and_as_late_as_stated(codec, rate_hz, vowel, through):
    said, transport = vowel(rate_hz), Transport(codec, delay_ms=30)
    link = make_link(transport, rate_hz)
    heard = through(link, said, rate_hz).ravel()

    assert (heard.dtype, heard.shape) == (np.int16, said.shape)
    likeness = correlate(heard.astype(float), said.astype(float)) / (len(said) * rms(heard) * rms(said))
    assert likeness.argmax() - (len(said) - 1) - 30 * rate_hz // 1000 == pytest.approx(
        link.lag_samples, abs=2
    )
    assert likeness.max() > 0.85
    assert 20 * np.log10(rms(heard) / rms(said)) == pytest.approx(0, abs=1)
    assert link.lag_samples == lag_samples(transport, rate_hz) == lag_ms(codec, rate_hz) * rate_hz / 1000


@both_rates
@pytest.mark.parametrize("delay_ms", [0.125, 20, 137.5])
def test_delay_is_exact_to_the_sample(delay_ms, rate_hz, vowel, through):
    said, link = vowel(rate_hz), make_link(Transport(delay_ms=delay_ms), rate_hz)
    expected = np.pad(said, (int(delay_ms * rate_hz / 1000), 0))[: len(said)]
    assert np.array_equal(through(link, said, rate_hz).ravel(), expected)
    assert link.lag_samples == 0


def test_a_chain_applies_its_codecs_in_order(through):
    said = np.random.default_rng(1).integers(-9000, 9000, 1600).astype(np.int16)
    expected = g711.decode_alaw(g711.encode_alaw(g711.decode_ulaw(g711.encode_ulaw(said))))
    heard = through(make_link(Transport("g711-ulaw+g711-alaw"), 8000), said, 8000)
    assert np.array_equal(heard.ravel(), expected)


@pytest.mark.parametrize("codec", CHAINS)
def test_only_wideband_codecs_carry_5_khz(codec, through):
    said = tone(5000, 16000)
    heard = through(make_link(Transport(codec), 16000), said, 16000)[10:].ravel()
    share = rms(heard) / rms(said)
    assert share > 0.5 if codec in ("g722", "opus") else share < 0.01


@both_rates
@pytest.mark.parametrize("codec", ["none", *CHAINS])
def test_lost_frames_are_concealed(codec, rate_hz, vowel, through):
    said = vowel(rate_hz)
    losses = np.flatnonzero(list(islice(lost(20, 20, seed=5), 100)))
    link = make_link(Transport(codec, loss_pct=20, loss_burst_ms=20, seed=5), rate_hz)
    lossless = make_link(Transport(codec), rate_hz)
    heard = through(link, said, rate_hz).astype(float)
    whole = through(lossless, said, rate_hz) if lossless else said.reshape(100, -1)

    assert len(losses) > 5
    assert losses[0] > 0
    assert np.array_equal(heard[: losses[0]], whole[: losses[0]])
    assert rms(heard - whole)[losses[0]] > 0
    assert np.all(rms(heard - whole)[losses] > 0.02 * rms(whole)[losses])
    assert rms(heard)[losses[0]] > 0.5 * rms(whole)[losses[0]]


@pytest.mark.parametrize("codec", ["none", *CODECS])
def test_nothing_is_heard_when_every_packet_is_lost(codec, vowel, through):
    link = make_link(Transport(codec, loss_pct=100), 8000)
    assert rms(through(link, vowel(8000), 8000).ravel()) < 30


def test_loss_falls_on_the_first_codec_of_a_chain_alone(vowel, through):
    def heard(codec):
        return through(make_link(Transport(codec, loss_pct=20, seed=2), 8000), vowel(8000), 8000)

    assert np.array_equal(heard("amr-nb+g711-alaw"), g711.decode_alaw(g711.encode_alaw(heard("amr-nb"))))


@pytest.mark.parametrize("codec", ["none", *CODECS])
def test_the_callers_buffer_may_be_strided_and_reused(codec, vowel, through):
    transport, said = Transport(codec, loss_pct=20, delay_ms=5), vowel(8000)
    link, buffer, heard = make_link(transport, 8000), np.zeros((160, 2), np.int16)[:, 0], []
    for frame in said.reshape(-1, 160):
        buffer[:] = frame
        heard.append(link.process(buffer))
    assert np.array_equal(heard, through(make_link(transport, 8000), said, 8000))


def test_a_seed_gives_the_same_samples_in_another_process_and_beside_other_links(vowel):
    chain, said = "opus+amr-nb+g722+gsm", vowel(16000)
    script = f"""
import hashlib, sys, numpy
from presets.transport.link import Transport, make_link
link = make_link(Transport({chain!r}, loss_pct=10, seed=7), 16000)
frames = numpy.frombuffer(sys.stdin.buffer.read(), numpy.int16).reshape(-1, 320)
print(hashlib.sha256(numpy.stack([link.process(frame) for frame in frames])).hexdigest())
"""
    alone = subprocess.run(
        [sys.executable, "-c", script], input=said.tobytes(), capture_output=True, check=True
    )
    links = [make_link(Transport(chain, loss_pct=10, seed=seed), 16000) for seed in (8, 7)]
    heard = np.array([[link.process(frame) for link in links] for frame in said.reshape(-1, 320)])
    other, same = (hashlib.sha256(heard[:, row].tobytes()).hexdigest() for row in (0, 1))
    assert alone.stdout.decode().strip() == same != other
    assert not alone.stderr


@pytest.mark.parametrize(("module", "also"), [("presets.catalog", {"numpy"}), ("presets.path", set())])
def test_planning_and_rendering_need_no_codec_library(module, also):
    script = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not ({"av", "opuslib_next", "soundfile"} | also) & set(loaded.stdout.split())
