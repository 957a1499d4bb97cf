"""Finds the calls in what a platform exports: each in one file, or in one for each leg."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.errors import Problem
from orchestrator.phrasing import printable
from workers.recorded.reading import SUFFIXES, are_as_long, has_one_signal

_CALLER, _AGENT = ("caller", "customer", "user"), ("agent", "assistant", "bot")
# These say which way the sound went, and not whose it is, so they count as channels 0 and 1.
_FIRST, _SECOND = ("inbound", "in", "rx", "left"), ("outbound", "out", "tx", "right")
_MIXES = ("stereo", "multichannel", "dual", "mono", "mixed", "mix", "combined")
_NAMELESS = ("recording", "audio", "call")
_WORD = re.compile(r"[^\W\d_]+")
_GAPS = re.compile(r"[-_. ]+")


@dataclass(frozen=True)
class Source:
    path: Path
    """Of both channels, or of the caller's leg."""
    agent_leg: Path | None = None
    aliases: tuple[Path, ...] = ()
    """What else a row of metadata may call it."""


@dataclass
class Found:
    calls: list[Source] = field(default_factory=list)
    copies: list[Path] = field(default_factory=list)
    """Other mixes of those calls."""
    refused: list[Problem] = field(default_factory=list)


def files_in(folder: Path) -> Iterator[Path]:
    """Its recordings at any depth. A hidden folder may hold talkover's own copies. Raises OSError."""

    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        files = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from (file for file in files if file.suffix.lower() in SUFFIXES)


def find_calls(files: Sequence[Path], caller_channel: int) -> Found:
    """In the order given."""
    found = Found()
    first, second = (_SECOND, _FIRST) if caller_channel else (_FIRST, _SECOND)
    pairs = _pairs(files, _CALLER, _AGENT, found)
    taken = {leg for pair in pairs.values() for leg in (pair.path, pair.agent_leg)}
    pairs |= _pairs([file for file in files if file not in taken], first, second, found)
    taken = {leg for pair in pairs.values() for leg in (pair.path, pair.agent_leg)}
    doubtful = {each.file for each in found.refused}
    rest = [file for file in files if file not in taken and printable(str(file)) not in doubtful]
    found.copies = list(_copies(rest, {_key(pair.aliases[-1]): pair.path for pair in pairs.values()}))
    whole = {file: Source(file, aliases=(_without_mix(file),)) for file in set(rest) - set(found.copies)}
    calls = [call for file in files if (call := pairs.get(file) or whole.get(file))]
    per_folder = Counter(call.path.parent for call in calls)
    for call in calls:
        own_folder = [call.path.parent] if per_folder[call.path.parent] == 1 else []
        found.calls.append(Source(call.path, call.agent_leg, (*call.aliases, *own_folder)))
    return found


def _pairs(
    files: Sequence[Path], callers: Sequence[str], agents: Sequence[str], found: Found
) -> dict[Path, Source]:
    """By the caller's leg. Two legs' paths differ in one word, in the file's name or its folder's."""
    sides: dict[tuple[Path, str, str], tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
    names = {}
    for file in files:
        whole = file.absolute()
        text = f"{whole.parent.name}/{whole.stem}"
        for word in _WORD.finditer(text):
            if (role := word[0].lower()) in (*callers, *agents):
                before, after = text[: word.start()], text[word.end() :]
                key = whole.parent.parent, before.lower(), after.lower()
                sides[key][role in agents].append(file)
                names[key] = whole.parent.parent / _joined(before, after).strip("/")
    pairs: dict[Path, Source] = {}
    used: set[Path] = set()
    for key, (own, others) in sides.items():
        legs = own + others
        if not (own and others) or used.intersection(legs) or not all(map(has_one_signal, legs)):
            continue
        used.update(legs)
        if len(legs) == 2:
            pairs[own[0]] = Source(own[0], others[0], (others[0], names[key]))
            continue
        cause = f"it is one of {len(legs)} files that are named as the two legs of one call"
        found.refused += (Problem("", cause, "keep one for each leg", printable(str(leg))) for leg in legs)
    return pairs


def _copies(files: Sequence[Path], paired: Mapping[tuple[Path, str], Path]) -> Iterator[Path]:
    """Any mix of a call that has legs, and otherwise all but the largest with two channels."""
    mixes = defaultdict(list)
    for file in files:
        mixes[_key(_without_mix(file))].append(file)
    for key, group in mixes.items():
        if key in paired:
            yield from (file for file in group if are_as_long(file, paired[key]))
        elif len(group) > 1:
            stereo = (file for file in group if not has_one_signal(file))
            if best := max(stereo, key=os.path.getsize, default=None):
                yield from (file for file in group if file != best and are_as_long(file, best))


def _joined(before: str, after: str) -> str:
    """What stood on either side of a word, with one gap between them."""
    if before.endswith("/") or not before:
        return before + after.lstrip("-_. ")
    return before.rstrip("-_. ") + after


def _without_mix(file: Path) -> Path:
    word = next((each for each in _WORD.finditer(file.stem) if each[0].lower() in _MIXES), None)
    return file.parent / (_joined(file.stem[: word.start()], file.stem[word.end() :]) if word else file.stem)


def _key(name: Path) -> tuple[Path, str]:
    """A file that is only called a recording has its call's name in its folder."""
    whole = name.absolute()
    whole = whole.parent if whole.name.lower() in _NAMELESS else whole
    return whole.parent, _GAPS.sub("-", whole.name.lower())
