"""One call's noise. What is slow to make is cached, and the seed only chooses among it."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache as remembered
from functools import partial

import numpy as np
from numpy.random import Generator

from presets.catalog import NOISES
from presets.model import Conditions, is_reference, label_of
from presets.noises.loops import (
    FRAMES_PER_S,
    LOOP_S,
    Cut,
    Effect,
    Samples,
    add_at,
    cut,
    level_event,
    level_loop,
    loud_span,
    through,
)
from presets.noises.scenes import EVENTS, scene
from presets.noises.talkers import Speak
from presets.path import Cache, Clips

_RECIPE = 1  # Part of every cache key. Raise it when a change of code changes the samples.
_TAKES = 6
_FIRST_EVENT_S = (0.5, 3.0)
_EVENT_GAP_S = (2.0, 4.0)
_LONGEST_HEARD_EVENT_S = 8


def render_noise(
    conditions: Conditions,
    speech_dbfs: float,
    seed: int,
    rate_hz: int,
    cache: Cache,
    clips: Clips,
    *,
    speak: Speak,
    near: Effect,
    afar: Effect,
    files: Mapping[str, int] | None = None,
) -> Samples | None:
    """A seamless loop of whole frames, or None if there is no noise.

    The noises that never stop share the labelled level equally. Each event has that level by itself.
    `files` replaces the seed's choice from each folder.
    """
    if not conditions.noise or conditions.snr_db is None:
        return None
    library = _Library(conditions, rate_hz, cache, clips, speak, near, afar)
    mix = np.zeros(LOOP_S * rate_hz, np.float32)
    beds, events = 0, []
    for name in sorted(set(conditions.noise)):
        rng = _stream(seed, name)
        if is_reference(name):
            source = library.recorded(name, rng, (files or {}).get(name))
        else:
            source = library.built_in(name)
        if source.are_events:
            events.append((source, rng))
        else:
            add_at(mix, int(rng.integers(len(mix))), source.draw(rng))
            beds += 1
    if beds > 1:
        mix = level_loop(mix, rate_hz)
    for source, rng in events:
        _scatter(mix, source, rng, rate_hz)
    mix *= np.float32(10 ** ((speech_dbfs - conditions.snr_db) / 20))
    return mix


def drawn_files(
    conditions: Conditions, seed: int, rate_hz: int, cache: Cache, clips: Clips
) -> dict[str, int]:
    """Which file of each of the user's noises `render_noise` plays with this seed."""
    return {
        name: int(_stream(seed, name).integers(_file_count(name, rate_hz, cache, clips)))
        for name in filter(is_reference, conditions.noise)
    }


def _file_count(reference: str, rate_hz: int, cache: Cache, clips: Clips) -> int:
    def count() -> Samples:
        return np.array([len(clips(reference, rate_hz))], np.float32)

    return int(cache(("noise", "files", reference), count)[0])


@dataclass(frozen=True)
class _Source:
    are_events: bool
    count: int
    piece: Callable[[int], Samples]
    """A loop or an event as the microphone gives it, at a level of 1."""

    def draw(self, rng: Generator) -> Samples:
        return self.piece(int(rng.integers(self.count)))


def _scatter(mix: Samples, source: _Source, rng: Generator, rate_hz: int) -> None:
    """No event wraps round, so that a call never opens in the middle of one."""
    start, pause_s = 0, _FIRST_EVENT_S
    while True:
        start += round(rng.uniform(*pause_s) * FRAMES_PER_S) * (rate_hz // FRAMES_PER_S)
        event = source.draw(rng)
        if start + len(event) > len(mix):
            return
        add_at(mix, start, event)
        start, pause_s = start + len(event), _EVENT_GAP_S


def _stream(*names: object) -> Generator:
    """Random numbers that depend on these names alone."""
    digest = hashlib.blake2b(repr(("noise", *names)).encode(), digest_size=8).digest()
    return np.random.default_rng(int.from_bytes(digest))


@dataclass(frozen=True)
class _Library:
    conditions: Conditions
    rate_hz: int
    cache: Cache
    clips: Clips
    speak: Speak
    near: Effect
    afar: Effect

    def built_in(self, name: str) -> _Source:
        noise = NOISES[name]
        are_events = noise.kind == "event"

        def dry(take: int) -> Samples:
            rng = _stream(name, "take", take)
            if are_events:
                return EVENTS[name](rng, self.rate_hz)
            return self._cached(("dry", name), lambda: scene(name, rng, self.rate_hz, self._spoken))

        piece = partial(self._heard, (name,), dry, are_events, noise.afar)
        return _Source(are_events, _TAKES if are_events else 1, piece)

    def recorded(self, reference: str, rng: Generator, chosen: int | None) -> _Source:
        @remembered
        def cuts() -> list[Cut]:
            files = sorted(self.clips(reference, self.rate_hz).items())
            for stem, samples in files:
                if not len(samples) or samples.min() == samples.max():
                    raise ValueError(
                        f"noise {label_of(reference)}: {stem} is silent at {self.rate_hz} Hz. "
                        "Fix: remove it, or use a recording with sound in it"
                    )
            return [cut(samples, self.rate_hz) for _, samples in files]

        def dry(file: int, number: int) -> Samples:
            return self._cached(("dry", reference, file, number), lambda: cuts()[file].pieces[number])

        def make_index() -> Samples:
            # Keep every piece now, or each call that drew a new file would decode the whole folder again.
            for file, each in enumerate(cuts()):
                for number in range(len(each.pieces)):
                    dry(file, number)
            return np.array([(each.are_events, len(each.pieces)) for each in cuts()], np.float32)

        index = self._cached(("index", reference), make_index)
        drawn = int(rng.integers(len(index)))
        drawn = drawn if chosen is None else chosen
        are_events, count = bool(index[drawn, 0]), int(index[drawn, 1])
        piece = partial(self._heard, (reference, drawn), partial(dry, drawn), are_events, False)
        return _Source(are_events, count, piece)

    def _heard(
        self, key: tuple[object, ...], dry: Callable[[int], Samples], is_event: bool, afar: bool, number: int
    ) -> Samples:
        effect = self.afar if afar else self.near
        room = (self.conditions.room, self.conditions.rt60_s) if afar else None

        def make() -> Samples:
            if not is_event:
                return level_loop(through(effect, dry(number), self.rate_hz), self.rate_hz)
            event = effect(dry(number))[: _LONGEST_HEARD_EVENT_S * self.rate_hz]
            event = np.pad(event, (0, -len(event) % (self.rate_hz // FRAMES_PER_S)))
            return level_event(event[: loud_span(event, self.rate_hz, 60).stop], self.rate_hz)

        return self._cached(("heard", *key, number, self.conditions.device, room), make)

    def _spoken(self, voice: str, text: str) -> Samples:
        return self._cached(("sentence", voice, text), lambda: self.speak(voice, text))

    def _cached(self, key: tuple[object, ...], make: Callable[[], Samples]) -> Samples:
        return self.cache(("noise", _RECIPE, self.rate_hz, *key), make)
