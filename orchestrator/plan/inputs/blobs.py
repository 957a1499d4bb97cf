"""A user's audio file or folder as one run of bytes: a heading, a line of JSON, then the files as they came.

Nothing decoded goes in, so a digest is the same on every machine and with every decoder.
"""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress

MAX_FILES = 1000
MAX_AUDIO_BYTES = 100_000_000
_MAX_INDEX_BYTES = 2_000_000
MAX_BLOB_BYTES = MAX_AUDIO_BYTES + _MAX_INDEX_BYTES

_HEADING = b"talkover audio 1\n"


class BadAudio(ValueError):
    """`cause` follows the audio's name, as in "'fan.wav' is silent"."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.cause, self.fix = cause, fix

    def __str__(self) -> str:
        return f"the audio {self.cause}. Fix: {self.fix}"


def sha256_of(blob: bytes) -> str:
    return hashlib.sha256(blob).hexdigest()


def pack(files: Mapping[str, bytes]) -> bytes:
    """Takes each file's content by its stem."""
    stems = sorted(files)
    index = json.dumps([[stem, len(files[stem])] for stem in stems]).encode()
    return b"".join([_HEADING, index, b"\n", *(files[stem] for stem in stems)])


def unpack(blob: bytes) -> dict[str, bytes]:
    """Raises BadAudio for anything that `pack` did not make."""
    with suppress(ValueError, TypeError, RecursionError):
        start = blob.index(b"\n", len(_HEADING), _MAX_INDEX_BYTES) + 1
        files = {}
        for stem, size in json.loads(blob[len(_HEADING) : start]):
            files[str(stem)] = blob[start : start + max(size, 0)]
            start += max(size, 0)
        if 0 < len(files) <= MAX_FILES and pack(files) == blob:
            return files
    raise BadAudio("is not packed as talkover packs it", "send a plain audio file with POST /v1/audio")
