"""Every reader of users' WAV files, against headers that state too little."""

import io
import struct

import numpy as np
import pytest
import soundfile

from orchestrator.plan.inputs.blobs import BadAudio
from orchestrator.plan.inputs.decoding import decode
from personas.voices.base import VoiceError
from personas.voices.endpoint import EndpointVoice
from tests.support.sounds import tone
from workers.recorded.reading import open_tracks

SAMPLES = tone(seconds=3)


@pytest.fixture(params=["your own audio", "a real call", "a voice endpoint"])
def read(request, tmp_path, monkeypatch):
    def real_call(content):
        (tmp_path / "call.wav").write_bytes(content)
        with open_tracks(tmp_path / "call.wav") as tracks:
            return tracks.read(0, tracks.length)[0]

    def endpoint(content):
        monkeypatch.setattr(EndpointVoice, "_fetch", lambda *_: content)
        return EndpointVoice("http://127.0.0.1", "model", "name", None).speak("Hello", rate_hz=16000)

    readers = {"a real call": real_call, "a voice endpoint": endpoint}
    return readers.get(request.param, lambda content: decode(content)[0])


def wav(kind="WAV", subtype="PCM_16", endian="FILE"):
    soundfile.write(file := io.BytesIO(), np.column_stack([SAMPLES] * 2), 16000, subtype, endian, kind)
    return file.getvalue()


def stating(share, content):
    """As its writer left it when it had written this share of the audio."""
    stale, start = bytearray(content), content.index(b"data") + 8
    size = round(share * (len(content) - start))
    if content.startswith(b"RF64"):
        struct.pack_into("<QQQ", stale, 20, start + size - 8, size, round(share * len(SAMPLES)))
    else:
        layout = ">I" if content.startswith(b"RIFX") else "<I"
        struct.pack_into(layout, stale, 4, start + size - 8)
        struct.pack_into(layout, stale, start - 4, size)
    return bytes(stale)


@pytest.mark.parametrize("share", [0, 1 / 3, 0.99])
@pytest.mark.parametrize(
    "form",
    [
        (),
        ("WAV", "ULAW"),
        ("WAV", "PCM_U8"),
        ("WAV", "FLOAT"),
        ("WAVEX", "PCM_24"),
        ("RF64",),
    ],
    ids=str,
)
def test_audio_past_the_stated_length_is_read(read, form, share):
    assert read(stating(share, wav(*form))) == pytest.approx(SAMPLES, abs=0.02)


@pytest.mark.parametrize(
    "after",
    [b"LIST\x14\0\0\0INFOISFT\x08\0\0\0recorder", b"ID3\3\0\0" + b"\x7f" * 99, b"TAG" + b"title" * 25],
    ids=["a chunk", "ID3v2", "ID3v1"],
)
def test_a_tag_after_the_audio_is_not_taken_for_more(read, after):
    assert read(wav() + after) == pytest.approx(SAMPLES, abs=0.001)


def test_files_joined_end_to_end_are_refused(read):
    with pytest.raises((BadAudio, VoiceError), match="several WAV files"):
        read(wav() + wav())


def test_a_big_endian_file_is_read_whole_or_refused(tmp_path):
    (tmp_path / "call.wav").write_bytes(content := stating(0.5, wav(endian="BIG")))

    assert decode(content)[0] == pytest.approx(SAMPLES, abs=0.001)
    with pytest.raises(BadAudio, match="big-endian"), open_tracks(tmp_path / "call.wav"):
        pass
