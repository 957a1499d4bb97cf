import io

import av
import numpy as np
import pytest

from orchestrator.plan.inputs.blobs import BadAudio, pack, unpack
from orchestrator.plan.inputs.decoding import decode, decode_at, faults
from tests.support.sounds import encoded, tone

KINDS = ["WAV", "FLAC", "MP3", "OGG"]
HISS = np.random.default_rng(1).uniform(-0.5, 0.5, 80_000)


def peak_of(samples):
    return np.sqrt(2) * samples[len(samples) // 4 : -len(samples) // 4].std()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("own_hz", "channels"), [(8000, 1), (22050, 1), (48000, 2)])
def test_any_format_and_rate_keeps_its_pitch_level_and_length(kind, own_hz, channels):
    content = encoded(np.tile(tone(440, rate_hz=own_hz)[:, None], channels), own_hz, kind)

    samples = decode_at(content, 16000)

    assert (samples.dtype, samples.shape) == (np.float32, (16000,))
    assert np.abs(np.fft.rfft(samples)).argmax() == 440
    assert peak_of(samples) == pytest.approx(0.5, rel=0.06)


@pytest.mark.parametrize(("right", "peak"), [(1, 0.5), (0, 0.25), (-1, 0.5), (-0.9, 0.5)])
def test_channels_are_averaged_unless_they_would_cancel(right, peak):
    samples, _ = decode(encoded(np.stack([tone(), right * tone()], axis=1)))

    assert peak_of(samples) == pytest.approx(peak, rel=0.01)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("share", [0.001, 0.3, 0.6, 0.95])
def test_a_file_that_is_cut_short_is_refused(kind, share):
    content = encoded(HISS, kind=kind)

    with pytest.raises(BadAudio, match=r"cut short|broken"):
        decode(content[: round(len(content) * share)])


def test_an_mp3_that_does_not_state_its_length_is_read_to_its_end():
    # Its first frames are the largest, so a guess from them falls far short.
    samples = np.concatenate([HISS[:16000], tone(seconds=9, peak=0.05)]).astype(np.float32)
    frame = av.AudioFrame.from_ndarray(samples[None], format="fltp", layout="mono")
    frame.sample_rate, file = 16000, io.BytesIO()
    with av.open(file, "w", "mp3", {"write_xing": "0"}) as container:
        varied = {"flags": "+qscale", "global_quality": "236"}
        stream = container.add_stream("mp3", 16000, varied, layout="mono")
        container.mux(stream.encode(frame) + stream.encode(None))

    assert len(decode_at(file.getvalue(), 16000)) / 16000 == pytest.approx(10, abs=0.15)


def test_a_flac_that_does_not_state_its_length_gives_the_same_samples():
    content = encoded(np.stack([tone(300), tone(500)], axis=1), kind="FLAC")
    piped = content[:22] + bytes(4) + content[26:]

    assert np.allclose(decode(piped)[0], decode(content)[0], atol=1e-6)


def test_a_wav_that_was_written_to_a_pipe_is_not_taken_for_cut_short():
    content = encoded()
    piped = content[:4] + b"\xff" * 4 + content[8:40] + b"\xff" * 4 + content[44:]

    assert np.array_equal(decode(piped)[0], decode(content)[0])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: b"", "empty"),
        (lambda: encoded(np.zeros(0)), "empty"),
        (lambda: encoded(np.zeros(800)), "silent"),
        (lambda: encoded(np.full(800, 0.3)), "silent"),
        (lambda: encoded(tone(peak=2**-15)), "silent"),
        (lambda: encoded(np.append(tone(), np.nan), subtype="FLOAT"), "not numbers"),
        (lambda: encoded(np.append(tone(), -np.inf), subtype="FLOAT"), "infinite"),
        (lambda: b"version https://git-lfs.github.com/spec/v1\n", "broken"),
        (lambda: encoded(kind="AIFF"), "format AIFF"),
        (lambda: encoded(rate_hz=100), "100 Hz"),
        (lambda: encoded(np.zeros(601_000), 1000, "FLAC"), "longer than 10 minutes"),
    ],
)
def test_audio_that_cannot_be_used_is_refused_with_its_cause(make, cause):
    with pytest.raises(BadAudio, match=cause):
        decode(make())


def test_a_folder_is_refused_at_the_file_that_takes_it_past_half_an_hour():
    nine_minutes = encoded(tone(100, seconds=540, rate_hz=1000), 1000)

    assert [name for name, _ in faults(dict.fromkeys("abcde", nine_minutes))] == ["d"]


def test_a_blob_gives_back_its_files_and_nothing_else_passes_for_one():
    files = {"b\nç": b"12\n3", "a": b"4"}
    blob = pack(files)

    assert unpack(blob) == files
    assert pack(dict(reversed(files.items()))) == blob
    for other in (blob + b"0", encoded(), pack({}), *(blob[:size] for size in range(len(blob)))):
        with pytest.raises(BadAudio):
            unpack(other)
