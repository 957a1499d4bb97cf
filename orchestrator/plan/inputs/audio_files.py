"""Reads the audio files and folders that a matrix names, and turns each into a blob and a reference."""

import os
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.plan.inputs.audio import AUDIO_SUFFIXES, UNREAD_SUFFIXES, check_room, require_within_limits
from orchestrator.plan.inputs.blobs import MAX_AUDIO_BYTES, MAX_FILES, pack, sha256_of
from orchestrator.problems import Problems, refusal
from presets.model import digest_of, reference_to


class AudioFiles:
    def __init__(self, blobs: dict[str, bytes], problems: Problems) -> None:
        self._blobs, self._problems = blobs, problems
        self._references: dict[Path, str] = {}

    def swap(self, beside: Path, written: str, field: str, key: str) -> str:
        """A Swap for the paths in the folder `beside`. What is wrong with one is noted, once."""
        path = beside / written.replace("\\", "/")
        if path not in self._references:
            # Stands in if it cannot be read, so that the rest of the matrix is still checked.
            self._references[path] = reference_to(written, sha256_of(ascii(path).encode()))
            with self._problems.gather():
                self._references[path] = self._read(path, field)
        reference = self._references[path]
        if key == "room" and (blob := self._blobs.get(digest_of(reference))):
            with self._problems.gather():
                check_room(reference, blob, field)
        return reference

    def _read(self, path: Path, field: str) -> str:
        with _reading(path, field):
            is_folder = path.is_dir()
            files = _audio_in(path, field) if is_folder else [path]
        blob = pack(_checked(_contents(files, path, field), field))
        digest = sha256_of(blob)
        require_within_limits({key: len(each) for key, each in (self._blobs | {digest: blob}).items()}, field)
        self._blobs[digest] = blob
        # The slash keeps a folder called cafe apart from a built-in noise of that name.
        return reference_to(Path(os.path.normpath(path.absolute())).name + "/" * is_folder, digest)


def _audio_in(folder: Path, field: str) -> list[Path]:
    files = sorted(
        file
        for file in folder.iterdir()
        if file.suffix.lower() in AUDIO_SUFFIXES + UNREAD_SUFFIXES
        and not file.name.startswith(".")
        and not file.is_dir()
    )
    if not files:
        fix = "put WAV, FLAC, MP3 or OGG files directly in it; folders within it are not searched"
        raise refusal(field, f"the folder {str(folder)!r} has no audio", fix)
    if len(files) > MAX_FILES:
        raise refusal(field, f"{str(folder)!r} has more than {MAX_FILES:,} audio files", "keep fewer")
    return files


def _contents(files: list[Path], source: Path, field: str) -> dict[Path, bytes]:
    contents, left_bytes = {}, MAX_AUDIO_BYTES
    for file in files:
        with _reading(file, field):
            left_bytes -= file.stat().st_size
            if not file.is_file():  # Opening a pipe would wait for ever.
                raise refusal(field, f"{str(file)!r} is not a plain file", "save the audio to one")
            if left_bytes < 0:
                cause = f"{str(source)!r} is larger than {MAX_AUDIO_BYTES // 10**6} MB"
                raise refusal(field, cause, "use less audio, or save it as 16 kHz mono FLAC")
            contents[file] = file.read_bytes()
    return contents


def _checked(contents: dict[Path, bytes], field: str) -> dict[str, bytes]:
    """By stem."""
    from orchestrator.plan.inputs.decoding import faults

    problems, by_stem = Problems(), dict[str, Path]()
    for file in contents:
        # macOS may spell an accented name in another way than the machine that made it.
        first = by_stem.setdefault(unicodedata.normalize("NFC", file.stem), file)
        if first != file:
            problems.add(
                field, f"{str(first)!r} and {file.name!r} have the same stem", "rename or remove one"
            )
    for name, fault in faults({str(file): content for file, content in contents.items()}):
        problems.add(field, f"{name!r} {fault.cause}", fault.fix)
    problems.raise_any()
    return {stem: contents[file] for stem, file in by_stem.items()}


@contextmanager
def _reading(path: Path, field: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it is not a valid path"
        fix = "correct the path, which is relative to the file that names it"
        raise refusal(field, f"cannot read {str(path)!r}: {reason}", fix) from None
