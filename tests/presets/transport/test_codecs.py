"""Our packets, read by the system's own sox, ffmpeg and spandsp."""

import ctypes.util
import io
import shutil
import subprocess
from fractions import Fraction

import av
import numpy as np
import pytest
from scipy.signal import correlate, resample_poly

from presets.catalog import CODECS
from presets.transport.codecs import make_coder


def round_trip(name, vowel):
    rate_hz, coder = CODECS[name].rate_hz, make_coder(name)
    packets = [coder.encode(frame) for frame in vowel(rate_hz).reshape(-1, rate_hz // 50)]
    return packets, np.concatenate([coder.decode(packet) for packet in packets])


def decoded_by(command, stream):
    program, *arguments = command.split()
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    done = subprocess.run([program, *arguments], input=stream, capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")
    return np.frombuffer(done.stdout, np.int16)


def likeness(ours, theirs):
    """The correlation at the best lag: 1 for the same waveform."""
    ours, theirs = ours.astype(float), theirs.astype(float)
    return correlate(ours, theirs).max() / (np.linalg.norm(ours) * np.linalg.norm(theirs))


def in_ogg(packets):
    file = io.BytesIO()
    with av.open(file, "w", format="ogg") as container:
        stream = container.add_stream("libopus", rate=48000, layout="mono")
        for k, data in enumerate(packets):
            packet = av.Packet(data)
            packet.stream, packet.time_base = stream, Fraction(1, 48000)
            packet.pts, packet.dts, packet.duration = 960 * k, 960 * k, 960
            container.mux(packet)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("g711-ulaw", "sox -t ul -r 8000 -c 1 - -t s16 -"),
        ("g711-alaw", "sox -t al -r 8000 -c 1 - -t s16 -"),
        ("gsm", "sox -t gsm -r 8000 -c 1 - -t s16 -"),
    ],
)
def test_an_outside_decoder_gives_the_same_samples(name, command, vowel):
    packets, ours = round_trip(name, vowel)
    assert np.array_equal(decoded_by(command, b"".join(packets)), ours)


def test_spandsp_decodes_our_g722_to_the_same_samples(vowel):
    if not (library := ctypes.util.find_library("spandsp")):
        pytest.skip("libspandsp is not installed")
    packets, ours = round_trip("g722", vowel)
    spandsp, stream, theirs = ctypes.CDLL(library), b"".join(packets), np.zeros_like(ours)
    spandsp.g722_decode_init.restype = ctypes.c_void_p
    state = ctypes.c_void_p(spandsp.g722_decode_init(None, 64000, 0))

    count = spandsp.g722_decode(state, ctypes.c_void_p(theirs.ctypes.data), stream, len(stream))
    spandsp.g722_decode_free(state)

    assert count == len(ours)
    assert np.array_equal(theirs, ours)


def test_ffmpegs_own_amr_decoder_gives_the_same_waveform(vowel):
    packets, ours = round_trip("amr-nb", vowel)
    theirs = decoded_by("ffmpeg -v error -f amr -c:a amrnb -i - -f s16le -", b"#!AMR\n" + b"".join(packets))
    assert len(theirs) == len(ours)
    assert likeness(ours, theirs) > 0.99


def test_ffmpegs_own_opus_decoder_gives_the_same_waveform(vowel):
    packets, ours = round_trip("opus", vowel)
    theirs = decoded_by("ffmpeg -v error -f ogg -c:a opus -i - -f s16le -", in_ogg(packets))
    assert likeness(resample_poly(ours.astype(float), 3, 1), theirs) > 0.99


@pytest.mark.parametrize(
    ("name", "size"),
    [("g711-ulaw", 160), ("g711-alaw", 160), ("g722", 160), ("gsm", 33), ("amr-nb", 32)],
)
def test_packets_have_the_size_that_their_bit_rate_gives(name, size, vowel):
    packets, _ = round_trip(name, vowel)
    assert {len(packet) for packet in packets} == {size}


def test_opus_spends_about_24_kbit_per_second_on_sound_that_needs_it():
    coder = make_coder("opus")
    noise = np.random.default_rng(1).normal(0, 3000, (100, 320)).astype(np.int16)
    assert np.mean([len(coder.encode(frame)) for frame in noise]) * 8 * 50 == pytest.approx(24000, rel=0.2)
