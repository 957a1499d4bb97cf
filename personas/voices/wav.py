"""A WAV's header may state too short a length: its writer was killed, streamed it, or added to it."""

import io
import re
import struct
from typing import BinaryIO, NamedTuple

_ORDERS = {b"RIFF": "<", b"RF64": "<", b"RIFX": ">"}
_CHUNK_NAME = re.compile(rb"[ -~]{4}")
# Taggers add these with no chunk around them.
_TAG = re.compile(rb"ID3[\2-\4]\0|APETAGEX")
_ID3V1_BYTES = 128
_MOST_CHUNKS = 1000


class JoinedWavs(ValueError):
    """Several files, end to end. Decoders stop after the first."""

    cause, fix = "is several WAV files joined end to end", "join them with an audio tool, such as sox"


class _Length(NamedTuple):
    """What the header should say, where, and in which layout of `struct`."""

    size_bytes: int
    offset: int
    layout: str


def is_stale(file: BinaryIO) -> bool:
    """Whether it is a WAV whose audio goes on past its stated length. Rewinds it. Raises JoinedWavs."""
    try:
        return _true_length(file) is not None
    finally:
        file.seek(0)


def with_true_length(content: bytes) -> bytes:
    """Anything but a stale WAV is left as it is. Raises JoinedWavs."""
    if (length := _true_length(io.BytesIO(content))) is None:
        return content
    mended = bytearray(content)
    struct.pack_into(length.layout, mended, length.offset, length.size_bytes)
    return bytes(mended)


def _true_length(file: BinaryIO) -> _Length | None:
    end = file.seek(0, io.SEEK_END)
    head = _read(file, 0, 36)
    if len(head) < 36 or head[:4] not in _ORDERS or head[8:12] != b"WAVE":
        return None
    order, at = _ORDERS[head[:4]], 12
    for _ in range(_MOST_CHUNKS):
        if at + 8 > end:
            break
        name, size = struct.unpack(f"{order}4sI", _read(file, at, 8))
        if name == b"data":
            offset, layout = (28, "<Q") if head[12:16] == b"ds64" else (at + 4, f"{order}I")
            (size,) = struct.unpack(layout, _read(file, offset, struct.calcsize(layout)))
            # Not every writer pads an odd length.
            if any(_ends_audio(file, at + 8 + size + pad, end, order) for pad in {0, size % 2}):
                return None
            return _Length(end - at - 8, offset, layout)
        at += 8 + size + size % 2
    return None


def _ends_audio(file: BinaryIO, at: int, end: int, order: str) -> bool:
    if at + 8 > end:
        return True
    after = _read(file, at, 12)
    if after[:4] in _ORDERS and after[8:] == b"WAVE":
        raise JoinedWavs
    if _TAG.match(after) or (after.startswith(b"TAG") and end - at == _ID3V1_BYTES):
        return True
    name, size = struct.unpack_from(f"{order}4sI", after)
    return bool(_CHUNK_NAME.fullmatch(name)) and at + 8 + size <= end


def _read(file: BinaryIO, at: int, count: int) -> bytes:
    file.seek(at)
    return file.read(count)
