import io

import numpy as np
import pytest
import soundfile

from presets import g711

LAWS = [("ULAW", g711.encode_ulaw, g711.decode_ulaw), ("ALAW", g711.encode_alaw, g711.decode_alaw)]
pytestmark = pytest.mark.parametrize(("subtype", "encode", "decode"), LAWS)


def test_every_code_decodes_as_libsndfile_does(subtype, encode, decode):
    codes = np.arange(256, dtype=np.uint8)
    expected, _ = soundfile.read(
        io.BytesIO(codes.tobytes()), dtype="int16", samplerate=8000, channels=1, format="RAW", subtype=subtype
    )

    assert np.array_equal(decode(codes), expected)


def test_every_sample_encodes_as_libsndfile_does(subtype, encode, decode):
    samples = np.arange(-32767, 32768).astype(np.int16)
    file = io.BytesIO()
    soundfile.write(file, samples, 8000, format="RAW", subtype=subtype)

    assert np.array_equal(encode(samples), np.frombuffer(file.getvalue(), np.uint8))


def test_any_shape_is_kept_and_the_lowest_sample_does_not_wrap(subtype, encode, decode):
    samples = np.full((3, 8), -32768, np.int16)[:, ::2]

    assert np.array_equal(decode(encode(samples)) < -32000, np.ones((3, 4), bool))
