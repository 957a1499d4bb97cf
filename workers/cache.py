"""Arrays that are slow to make, kept on disk under a hash of what they were made from."""

import hashlib
import logging
import threading
import uuid
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_log = logging.getLogger(__name__)


class ArrayCache:
    """Processes may share a folder: a file appears whole or not at all, and equal keys hold equal arrays."""

    def __init__(self, folder: Path, *, memory_bytes: int = 32 << 20) -> None:
        self.folder = folder
        self._memory: OrderedDict[str, NDArray[np.float32]] = OrderedDict()
        self._spare_bytes = memory_bytes
        self._lock = threading.Lock()

    def get(self, key: tuple[object, ...], make: Callable[[], NDArray[np.float32]]) -> NDArray[np.float32]:
        """The array is shared, so read-only. The `repr` of `key` must say all that it depends on."""
        name = hashlib.sha256(repr(key).encode()).hexdigest()
        with self._lock:
            if name in self._memory:
                self._memory.move_to_end(name)
                return self._memory[name]
        file = self.folder / f"{name}.npy"
        array = _read(file)
        if array is None:
            array = make()
            _write(file, array)
        array.flags.writeable = False
        self._remember(name, array)
        return array

    def _remember(self, name: str, array: NDArray[np.float32]) -> None:
        with self._lock:
            if self._memory.setdefault(name, array) is array:
                self._spare_bytes -= array.nbytes
            while self._spare_bytes < 0:
                self._spare_bytes += self._memory.popitem(last=False)[1].nbytes


def _read(file: Path) -> NDArray[np.float32] | None:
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
    except OSError as error:
        _log.warning(
            "Audio will be rendered again: %s. Fix: set TALKOVER_CACHE_DIR to a writable folder", error
        )
    finally:
        with suppress(OSError):
            partial.unlink()
