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

import numpy as np
from numpy.typing import NDArray

from orchestrator.store.storage import Storage

_log = logging.getLogger(__name__)


class ArrayCache:
    """Processes may share a folder: a file appears whole or not at all, and equal keys hold equal arrays.

    Machines share through `shared`: whatever one of them has got, the others need not make.
    """

    def __init__(self, folder: Path, *, memory_bytes: int = 32 << 20, shared: Storage | None = None) -> None:
        self.folder = folder
        self._shared = shared
        self._known_shared: set[str] = set()
        # Synthesis and room simulation use process-wide state. One array may be made from another.
        self._making = threading.RLock()
        self._memory: OrderedDict[str, NDArray[np.float32]] = OrderedDict()
        self._spare_bytes = memory_bytes
        self._lock = threading.Lock()
        self._warned = False

    def get(self, key: tuple[object, ...], make: Callable[[], NDArray[np.float32]]) -> NDArray[np.float32]:
        """The array is shared, so read-only. The `repr` of `key` must say all that it depends on."""
        name = hashlib.sha256(repr(key).encode()).hexdigest() + ".npy"
        array = self._find(name, make)
        self._share(name, array)
        return array

    def _find(self, name: str, make: Callable[[], NDArray[np.float32]]) -> NDArray[np.float32]:
        with self._lock:
            if name in self._memory:
                self._memory.move_to_end(name)
                return self._memory[name]
        file = self.folder / name
        if (array := _read(file)) is None:
            if (array := self._fetch(name)) is None:
                with self._making:
                    array = make()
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
            self._known_shared.add(name)
        return array

    def _share(self, name: str, array: NDArray[np.float32]) -> None:
        if self._shared is None or name in self._known_shared:
            return
        try:
            if not self._shared.has(f"stems/{name}"):
                np.save(content := io.BytesIO(), array)
                self._shared.write(f"stems/{name}", content.getvalue())
        except OSError as error:
            _log.warning("Other workers will render this audio again: %s. Fix: check the storage", error)
        else:
            self._known_shared.add(name)

    def _remember(self, name: str, array: NDArray[np.float32]) -> None:
        with self._lock:
            if self._memory.setdefault(name, array) is array:
                self._spare_bytes -= array.nbytes
            while self._spare_bytes < 0:
                self._spare_bytes += self._memory.popitem(last=False)[1].nbytes


def _read(file: Path | io.BytesIO) -> NDArray[np.float32] | None:
    try:
        array: NDArray[np.float32] = np.load(file)
    except (OSError, ValueError, EOFError):  # Missing, or cut short by a power failure.
        return None
    return array


def _write(file: Path, array: NDArray[np.float32]) -> None:
    partial = file.with_name(f"{uuid.uuid4().hex}.partial.npy")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        np.save(partial, array)
        partial.replace(file)
    finally:
        with suppress(OSError):
            partial.unlink()
