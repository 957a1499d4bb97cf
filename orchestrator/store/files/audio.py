"""Users' audio in the storage, each blob under its digest."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from orchestrator.errors import InputError, Problem
from orchestrator.plan.inputs.blobs import sha256_of, unpack
from orchestrator.store.files.storage import Storage
from presets.model import digest_of, label_of

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


def keep_audio(storage: Storage, audio: Mapping[str, bytes]) -> None:
    """Takes blobs by digest. Writing each again mends one that was damaged."""
    for digest, blob in audio.items():
        storage.write(_key(digest), blob)


def missing_audio(storage: Storage, references: Mapping[str, str], fix: str) -> list[Problem]:
    """Takes the field of each reference."""
    return [
        Problem(field, f"the audio {label_of(reference)!r} is not in the storage", fix)
        for reference, field in references.items()
        if not storage.has(_key(digest_of(reference)))
    ]


def read_audio(storage: Storage, digest: str) -> bytes | None:
    """None if it is absent or damaged."""
    try:
        blob = storage.read(_key(digest))
    except FileNotFoundError:
        return None
    return blob if sha256_of(blob) == digest else None


def clips_from(storage: Storage) -> "Callable[[str, int], dict[str, NDArray[np.float32]]]":
    """From a reference and a rate to mono audio by file stem, which raises InputError if it is not kept."""

    def clips(reference: str, rate_hz: int) -> "dict[str, NDArray[np.float32]]":
        from orchestrator.plan.inputs.decoding import decode_at

        blob = read_audio(storage, digest_of(reference))
        if blob is None:
            cause = f"{label_of(reference)!r} is not in the storage, or is damaged there"
            raise InputError(Problem("audio", cause, "name the file itself in the matrix, and run it again"))
        return {stem: decode_at(content, rate_hz) for stem, content in unpack(blob).items()}

    return clips


def _key(digest: str) -> str:
    return f"audio/{digest}"
