"""Where a matrix may name the user's audio, and what each place needs of it. No path is opened here."""

from collections.abc import Callable, Container, Mapping
from itertools import islice, product
from pathlib import PurePosixPath

from orchestrator.plan.inputs.blobs import unpack
from orchestrator.problems import child, refusal, shown
from presets.model import digest_of, is_reference, label_of

AUDIO_SUFFIXES = (".wav", ".flac", ".mp3", ".ogg", ".oga", ".opus")
UNREAD_SUFFIXES = (".m4a", ".aac", ".wma", ".aif", ".aiff", ".amr", ".au", ".caf", ".webm")
"""Audio too, so such a file is refused and not passed over."""
AUDIO_FIELDS = ("noise", "room")
MAX_ROOM_S = 20
MAX_SOURCES = 1000
MAX_MATRIX_BYTES = 500_000_000
HOW_TO_UPLOAD = (
    "name the file in a matrix given to `talkover run --server`, which uploads it, "
    "or POST it to /v1/audio and write the reference that comes back"
)

Blobs = Callable[[str], bytes | None]
"""From a digest to its blob, if that is at hand."""
Swap = Callable[[str, str, str], str]
"""Takes a path, its field and its key (such as noise or room), and gives what goes in its place."""


def swap_paths(part: Mapping[str, object], field: str, swap: Swap) -> dict[str, object]:
    """`part` is a preset, a persona, a scenario or the axes of a matrix."""
    swapped = dict(part)
    for key in filter(part.__contains__, AUDIO_FIELDS):
        swapped[key] = swap_value(part[key], child(field, key), key, swap)
    voice = part.get("voice")
    folder = voice.get("recordings") if isinstance(voice, dict) else None
    # No name is built in here, so any text is a path.
    if isinstance(voice, dict) and isinstance(folder, str) and folder and not is_reference(folder):
        swapped["voice"] = voice | {
            "recordings": swap(folder, child(field, "voice", "recordings"), "recordings")
        }
    if isinstance(steps := part.get("steps"), list):
        swapped["steps"] = [_swap_step(step, child(field, "steps", i), swap) for i, step in enumerate(steps)]
    return swapped


def _swap_step(step: object, field: str, swap: Swap) -> object:
    path = step.get("recording") if isinstance(step, dict) else None
    if isinstance(step, dict) and isinstance(path, str) and path and not is_reference(path):
        return step | {"recording": swap(path, child(field, "recording"), "recording")}
    return step


def swap_value(value: object, field: str, key: str, swap: Swap) -> object:
    if isinstance(value, list):
        return [swap_value(item, child(field, index), key, swap) for index, item in enumerate(value)]
    return swap(value, field, key) if isinstance(value, str) and _is_path(value) else value


def refuse_path(path: str, field: str, _: str) -> str:
    """The Swap for where files have been filled in already, or may not be read."""
    raise refusal(field, f"{shown(path)} is a path, and the service reads none", HOW_TO_UPLOAD)


def label_for(written: object, labels: Container[str]) -> str | None:
    """Which of an axis's labels an exclusion means, by names, references or paths."""
    names = written if isinstance(written, list) else [written]
    if not all(isinstance(name, str) for name in names):
        return None
    spellings = [_spellings(str(name)) for name in names if name != "none"]
    # A path does not say whether it is a folder's, and a list with many such is better written in full.
    for chosen in islice(product(*spellings), 256):
        if (label := "+".join(sorted(chosen))) in labels:
            return label
    return None


def check_room(reference: str, blob: bytes, field: str) -> None:
    from orchestrator.plan.inputs.decoding import length_s

    files, name = list(unpack(blob).values()), shown(label_of(reference))
    if len(files) > 1:
        cause = f"{name} has {len(files)} files, and a room is one impulse response"
        raise refusal(field, cause, "name one file, or list several on the room axis")
    if length_s(files[0]) > MAX_ROOM_S:
        cause = f"{name} is longer than {MAX_ROOM_S} s, which is too long for an impulse response"
        raise refusal(field, cause, "trim it; a recording of a room's sound goes in `noise`")


class Reader:
    """Gives one matrix its blobs, within a limit."""

    def __init__(self, blobs: Blobs) -> None:
        self._blobs, self._sizes = blobs, dict[str, int]()

    def __call__(self, reference: str, field: str) -> bytes | None:
        require_within_limits(self._sizes, field)
        blob = self._blobs(digest_of(reference))
        self._sizes[reference] = len(blob or b"")
        return blob


def require_within_limits(sizes_bytes: Mapping[str, int], field: str) -> None:
    if len(sizes_bytes) > MAX_SOURCES or sum(sizes_bytes.values()) > MAX_MATRIX_BYTES:
        cause = (
            f"a matrix may name {MAX_SOURCES:,} audio files and folders, of {MAX_MATRIX_BYTES // 10**6} MB"
        )
        raise refusal(field, f"{cause} in all", "use fewer or shorter ones, or split the matrix")


def _is_path(text: str) -> bool:
    looks_so = text.lower().endswith(AUDIO_SUFFIXES + UNREAD_SUFFIXES) or "/" in text or "\\" in text
    return looks_so and not is_reference(text)


def _spellings(written: str) -> tuple[str, ...]:
    if not _is_path(written):
        return (label_of(written),)
    name = PurePosixPath(written.replace("\\", "/")).name
    return name, f"{name}/"
