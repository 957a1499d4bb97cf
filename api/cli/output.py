"""What commands share in writing to the terminal and to files."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from orchestrator.errors import InputError, Problem


def printable(text: str) -> str:
    """Shows control characters as escapes, so that users' text cannot steer a terminal or break a line."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def require_writable(path: Path, option: str, *, but_not: Path | None = None) -> None:
    """Finds out before the work, not after it."""
    nearest = next(each for each in (path, *path.absolute().parents) if each.exists())
    if but_not and nearest == path and but_not.exists() and path.samefile(but_not):
        raise InputError(Problem(option, f"{path} is the matrix itself", "name another file"))
    if nearest.is_dir() == (nearest == path) or not os.access(nearest, os.W_OK):
        raise _cannot_write(path, option, "it is not a file in a writable folder")


@contextmanager
def writing(path: Path, option: str) -> Iterator[BinaryIO]:
    """An earlier file is left as it was unless the block ends well."""
    with TemporaryFile() as whole:
        yield whole
        whole.seek(0)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                shutil.copyfileobj(whole, file)
        except OSError as error:
            raise _cannot_write(path, option, error.strerror) from None


def write_to(target: str, option: str, chunks: Iterable[bytes]) -> None:
    """To a file, or for `-` to standard output."""
    if target == "-":
        sys.stdout.buffer.writelines(chunks)
    else:
        with writing(Path(target), option) as file:
            file.writelines(chunks)


def _cannot_write(path: Path, option: str, cause: str | None) -> InputError:
    return InputError(
        Problem(option, f"cannot write {path}: {cause}", "name a file in a folder you can write to")
    )
