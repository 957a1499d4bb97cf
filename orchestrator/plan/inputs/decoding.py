"""From a user's audio files to mono samples, or to the reason why they cannot be used."""

import io
import re
from collections.abc import Iterator, Mapping

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from orchestrator.plan.inputs.blobs import BadAudio
from personas.voices.wav import JoinedWavs, with_true_length

MAX_FILE_S = 600
MAX_FOLDER_S = 1800
MAX_SAMPLES = 60_000_000
"""Of one file, over all its channels. Ten minutes of 48 kHz stereo fit."""
MIN_RATE_HZ = 1000
SILENT_DBFS = -80
# Some programs write floats on the scale of 32-bit integers.
_LARGEST_SAMPLE = 2.0**32

_FORMATS = {"WAV", "WAVEX", "RF64", "FLAC", "MP3", "OGG"}
_SAVE_AGAIN = "save it again as WAV, FLAC, MP3 or OGG"
_SHORT_DATA = re.compile(r"^data : (\d+) \(should be (\d+)\)", re.MULTILINE)
# A program that writes a WAV to a pipe cannot know the length, and claims about 2 or 4 GiB.
_UNKNOWN_WAV_BYTES = 0x7FFF0000
_MP3_LENGTH = re.compile(rb"\0\0(Xing|Info)\0\0\0")
_UNKNOWN_FRAMES = 2**63 - 1


def decode(content: bytes) -> tuple[NDArray[np.float32], int]:
    """The samples and their rate. Raises BadAudio."""
    if not content:
        raise BadAudio("is empty", "copy or record it again")
    try:
        with soundfile.SoundFile(io.BytesIO(with_true_length(content))) as file:
            channels, rate_hz = _read(file, content), file.samplerate
    except JoinedWavs as error:
        raise BadAudio(error.cause, error.fix) from None
    except soundfile.SoundFileError:
        raise BadAudio("is broken, or is not WAV, FLAC, MP3 or OGG", _SAVE_AGAIN) from None
    if not len(channels):
        raise BadAudio("is empty", "copy or record it again")
    if not -_LARGEST_SAMPLE <= channels.min() <= channels.max() <= _LARGEST_SAMPLE:
        raise BadAudio("has samples that are infinite, not numbers or far beyond full scale", _SAVE_AGAIN)
    samples = _mixed_down(channels)
    # From peak to peak, since a constant offset is no sound.
    if np.ptp(samples) / 2 < 10 ** (SILENT_DBFS / 20):
        raise BadAudio(f"is silent: it never reaches {SILENT_DBFS} dBFS", "use a recording with sound in it")
    return samples, rate_hz


def decode_at(content: bytes, rate_hz: int) -> NDArray[np.float32]:
    samples, own_hz = decode(content)
    if own_hz == rate_hz:
        return samples
    # A clip of a few samples must not round to none.
    padded = np.pad(samples, (0, max(own_hz // 1000 - len(samples), 0)))
    return np.asarray(soxr.resample(padded, own_hz, rate_hz), np.float32)


def faults(files: Mapping[str, bytes]) -> Iterator[tuple[str, BadAudio]]:
    """Each file that cannot be used, by its key."""
    total_s = 0.0
    for name, content in files.items():
        try:
            samples, rate_hz = decode(content)
        except BadAudio as error:
            yield name, error
            continue
        total_s += len(samples) / rate_hz
        if total_s > MAX_FOLDER_S:
            yield name, BadAudio(f"takes its folder past {MAX_FOLDER_S // 60} minutes", "keep fewer files")
            return


def length_s(content: bytes) -> float:
    samples, rate_hz = decode(content)
    return len(samples) / rate_hz


def _read(file: soundfile.SoundFile, content: bytes) -> NDArray[np.float32]:
    cut_short = BadAudio("is cut short", f"copy it again, or {_SAVE_AGAIN}")
    if file.format not in _FORMATS:
        raise BadAudio(f"is in the format {file.format}", _SAVE_AGAIN)
    if any(int(has) < int(says) < _UNKNOWN_WAV_BYTES for says, has in _SHORT_DATA.findall(file.extra_info)):
        raise cut_short
    if file.format == "OGG" and not _ends_its_stream(content):
        raise cut_short
    if file.samplerate < MIN_RATE_HZ:
        raise BadAudio(f"has a rate of {file.samplerate} Hz", f"use one of {MIN_RATE_HZ} Hz or more")
    if file.frames == _UNKNOWN_FRAMES or (file.format == "MP3" and not _MP3_LENGTH.search(content)):
        return _read_to_the_end(file, content)
    _require_short_enough(file, file.frames)
    channels: NDArray[np.float32] = file.read(file.frames, dtype="float32", always_2d=True)
    if len(channels) < file.frames:
        raise cut_short
    return channels


def _read_to_the_end(file: soundfile.SoundFile, content: bytes) -> NDArray[np.float32]:
    """For a file that does not state its length. libsndfile would guess, and stop there."""
    import av

    blocks, frames = [np.zeros((file.channels, 0), np.float32)], 0
    to_floats = av.AudioResampler("fltp", f"{file.channels}c", file.samplerate)
    try:
        with av.open(io.BytesIO(content), "r", file.format.lower(), metadata_errors="ignore") as container:
            for frame in container.decode(audio=0):
                blocks += [np.asarray(each.to_ndarray(), np.float32) for each in to_floats.resample(frame)]
                if (frames := frames + frame.samples) > _most_frames(file):
                    break
    except (av.FFmpegError, ValueError, IndexError):
        raise BadAudio("is broken", _SAVE_AGAIN) from None
    _require_short_enough(file, frames)
    return np.concatenate(blocks, axis=1).T


def _most_frames(file: soundfile.SoundFile) -> int:
    return int(min(MAX_FILE_S * file.samplerate, MAX_SAMPLES // file.channels))


def _require_short_enough(file: soundfile.SoundFile, frames: int) -> None:
    if frames > MAX_FILE_S * file.samplerate:
        raise BadAudio(f"is longer than {MAX_FILE_S // 60} minutes", "cut it shorter")
    if frames > _most_frames(file):
        raise BadAudio(f"has more than {MAX_SAMPLES:,} samples", "cut it shorter, or save it as 48 kHz mono")


def _ends_its_stream(ogg: bytes) -> bool:
    """Whether the last page is whole and marked as the last (RFC 3533). libsndfile reads what there is."""
    page = ogg[ogg.rfind(b"OggS\0") :]
    return len(page) > 27 and bool(page[5] & 4) and len(page) >= 27 + page[26] + sum(page[27 : 27 + page[26]])


def _mixed_down(channels: NDArray[np.float32]) -> NDArray[np.float32]:
    count = channels.shape[1]
    if count == 1:
        return channels[:, 0]
    mixed: NDArray[np.float32] = channels @ np.full(count, 1 / count, np.float32)
    powers = [channel.var() for channel in channels.T]
    # Unrelated channels keep 1/count of their power. Half of that means that they cancel one another.
    if mixed.var() < np.mean(powers) / count / 2:
        return channels[:, np.argmax(powers)].copy()
    return mixed
