"""Arrays that are slow to make, kept on disk under a hash of what they were made from."""

import hashlib
import io
import logging
import threading
import uuid
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import monotonic

import numpy as np
from numpy.typing import NDArray

from orchestrator.store.files.storage import Storage
from presets.model import digests_in

_TAG_CHARS, _OURS = 16, "builtin"
# How long a shared file is taken to be there still, though a run that had it may have been removed.
_TRUST_S = 60
_log = logging.getLogger(__name__)


def tag_of_text(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:_TAG_CHARS]


def tag_of_upload(digest: str) -> str:
    return digest[:_TAG_CHARS]


def tags_of(file_name: str) -> set[str] | None:
    """The lines and uploads that a file was made from. None if its name does not say, as in release 0.1.0."""
    *tags, _ = file_name.split("-")
    return set(tags) - {_OURS} if tags else None


class ArrayCache:
    """Processes may share a folder: a file appears whole or not at all, and equal keys hold equal arrays.

    Machines share through `shared`: whatever one of them has got, the others need not make. What holds a
    caller's voice or words is then kept there alone, since no other machine could remove it from this one.
    """

    def __init__(self, folder: Path, *, memory_bytes: int = 32 << 20, shared: Storage | None = None) -> None:
        self.folder = folder
        self._shared = shared
        self._shared_at_s: dict[str, float] = {}
        # Synthesis and room simulation use process-wide state. One array may be made from another.
        self._making = threading.RLock()
        self._memory: OrderedDict[str, NDArray[np.float32]] = OrderedDict()
        self._spare_bytes = memory_bytes
        self._lock = threading.Lock()
        self._warned = False

    def get(
        self, key: tuple[object, ...], make: Callable[[], NDArray[np.float32]], *, says: str | None = None
    ) -> NDArray[np.float32]:
        """The array is shared, so read-only. The `repr` of `key` must say all that it depends on."""
        tags = sorted(map(tag_of_upload, digests_in(repr(key)))) + ([tag_of_text(says)] if says else [])
        name = "-".join([*(tags or [_OURS]), hashlib.sha256(repr(key).encode()).hexdigest()]) + ".npy"
        file = None if tags and self._shared else self.folder / name
        with self._lock:
            if (array := self._memory.get(name)) is not None:
                self._memory.move_to_end(name)
        if array is None:
            array = self._find(name, file, make)
        elif tags and file and not _is_there(file):  # It went with another run, and the dialler will want it.
            self._keep(file, array)
        self._share(name, array, removable=bool(tags))
        return array

    def unkept(self, make: Callable[[], NDArray[np.float32]]) -> NDArray[np.float32]:
        with self._making:
            return make()

    def _find(
        self, name: str, file: Path | None, make: Callable[[], NDArray[np.float32]]
    ) -> NDArray[np.float32]:
        if (array := _read(file) if file else None) is None:
            if (array := self._fetch(name)) is None:
                with self._making:
                    array = make()
            if file:
                self._keep(file, array)
        array.flags.writeable = False
        self._remember(name, array)
        return array

    def _keep(self, file: Path, array: NDArray[np.float32]) -> None:
        try:
            _write(file, array)
        except OSError as error:
            if not self._warned:
                fix = "set TALKOVER_CACHE_DIR to a writable folder with room"
                _log.warning("Audio will be rendered again: %s. Fix: %s", error, fix)
            self._warned = True

    def _fetch(self, name: str) -> NDArray[np.float32] | None:
        if self._shared is None:
            return None
        try:
            array = _read(io.BytesIO(self._shared.read(f"stems/{name}")))
        except OSError:
            return None
        if array is not None:
            self._shared_at_s[name] = monotonic()
        return array

    def _share(self, name: str, array: NDArray[np.float32], *, removable: bool) -> None:
        if self._shared is None:
            return
        if name in self._shared_at_s and not (removable and monotonic() > self._shared_at_s[name] + _TRUST_S):
            return
        try:
            if not self._shared.has(f"stems/{name}"):
                np.save(content := io.BytesIO(), array)
                self._shared.write(f"stems/{name}", content.getvalue())
        except OSError as error:
            _log.warning("Other workers will render this audio again: %s. Fix: check the storage", error)
        else:
            self._shared_at_s[name] = monotonic()

    def _remember(self, name: str, array: NDArray[np.float32]) -> None:
        with self._lock:
            if self._memory.setdefault(name, array) is array:
                self._spare_bytes -= array.nbytes
            while self._spare_bytes < 0:
                self._spare_bytes += self._memory.popitem(last=False)[1].nbytes


def _is_there(file: Path) -> bool:
    with suppress(OSError):
        return file.exists()
    return False


def _read(file: Path | io.BytesIO) -> NDArray[np.float32] | None:
    try:
        array: NDArray[np.float32] = np.load(file)
    except (OSError, ValueError, EOFError):  # Missing, or cut short by a power failure.
        return None
    return array


def _write(file: Path, array: NDArray[np.float32]) -> None:
    partial = file.with_name(f"{file.stem}.{uuid.uuid4().hex}.partial.npy")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        np.save(partial, array)
        partial.replace(file)
    finally:
        with suppress(OSError):
            partial.unlink()
