"""What commands share in writing to the terminal and to files."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO

import typer

from orchestrator.errors import InputError, Problem

_DASH = Path("-")
_kept_stdout: ContextVar[BinaryIO | None] = ContextVar("kept_stdout", default=None)


def _dash_is_stdout(context: typer.Context, option: typer.CallbackParam, path: Path | None) -> Path | None:
    """With `-`, all else that the command prints goes to standard error."""
    if path is not None and Path(path) == _DASH:
        name = option.opts[0]
        if (first := context.meta.setdefault(__name__, name)) != name:
            raise InputError(Problem(name, f"{first} already has standard output", "name a file for one"))
        context.with_resource(_keeping_stdout())
    return path


@contextmanager
def _keeping_stdout() -> Iterator[None]:
    token = _kept_stdout.set(sys.stdout.buffer)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _kept_stdout.reset(token)


def _stdout_for(path: Path) -> BinaryIO | None:
    return _kept_stdout.get() if path == _DASH else None


def file_option(name: str, what: str) -> Any:
    """An option whose value is for `writing`."""
    return typer.Option(name, metavar="F", help=f"{what}; - is standard output.", callback=_dash_is_stdout)


def require_writable(path: Path, option: str, *, but_not: Path | None = None) -> None:
    """Finds out before the work, not after it."""
    if _stdout_for(path):
        return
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
        if stdout := _stdout_for(path):
            shutil.copyfileobj(whole, stdout)
            stdout.flush()
            return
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
