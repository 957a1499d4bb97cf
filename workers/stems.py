"""Render what a call will sound like, before it is dialled.

What is slow to make is cached, and never depends on a call's seed or on a drawn number, so the cache stays
small however many calls there are. Takes, gains and offsets are chosen on top of it.
"""

import hashlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from orchestrator.errors import InputError, Problem
from orchestrator.plan.spec import CallSpec
from personas.lines import TAKES, at_level, speak_line
from personas.model import Persona
from personas.voices.base import VoiceError
from presets.catalog import DEVICES, NOISES, ROOMS, Device, Point, Room
from presets.devices import through_microphone
from presets.echo import echo_response
from presets.model import Conditions
from presets.noise import mix_loops, noise_loop
from presets.path import Echo, Speech, Stems
from presets.rooms import room_response
from workers.cache import ArrayCache

_RECIPE = 2  # Part of every cache key. Raise it when a change of code changes the samples.


def render_stems(spec: CallSpec, cache: ArrayCache) -> Stems:
    """Raises InputError if the persona's voice cannot be had, or cannot say a line."""
    return render_lines(
        spec.persona,
        spec.conditions,
        spec.script.lines,
        seed=spec.seed,
        rate_hz=spec.route.rate_hz,
        cache=cache,
    )


def render_lines(
    persona: Persona,
    conditions: Conditions,
    texts: Iterable[str],
    *,
    seed: int,
    rate_hz: int,
    cache: ArrayCache,
) -> Stems:
    path = _Path(conditions, rate_hz, cache)
    try:
        lines = {text: path.speech(persona, text, _stream(seed, "take", text) % TAKES) for text in texts}
    except VoiceError as error:
        raise InputError(Problem(f"persona {persona.name}: voice", error.cause, error.fix)) from error
    return Stems(rate_hz, lines, path.noise(persona.level_dbfs, seed), path.echo(), conditions.codec)


def _stream(*names: object) -> int:
    """A random number that depends on these names alone."""
    return int.from_bytes(hashlib.blake2b(repr(names).encode(), digest_size=8).digest())


class _Path:
    def __init__(self, conditions: Conditions, rate_hz: int, cache: ArrayCache) -> None:
        self._conditions = conditions
        self._room: Room | None = None if conditions.room == "none" else ROOMS[conditions.room]
        self._device: Device | None = None if conditions.device == "none" else DEVICES[conditions.device]
        self._rate_hz = rate_hz
        self._cache = cache

    def speech(self, persona: Persona, text: str, take: int) -> Speech:
        key = self._key("line", persona.voice, persona.rate, persona.level_dbfs, text, take)
        dry = self._cache.get(key, lambda: speak_line(persona, text, take=take, rate_hz=self._rate_hz))
        if self._room is None and self._device is None:
            return Speech(dry, len(dry))
        wet = self._cache.get((*key, self._room, self._device), lambda: self._wet(dry, persona.level_dbfs))
        return Speech(wet, len(dry))

    def noise(self, speech_dbfs: float, seed: int) -> NDArray[np.float32] | None:
        names, snr_db = self._conditions.noise, self._conditions.snr_db
        if not names or snr_db is None:
            return None
        loops = {name: self._noise_loop(name) for name in names}
        excerpts = [(loop, _stream(seed, "noise", name) % len(loop)) for name, loop in loops.items()]
        return mix_loops(excerpts, speech_dbfs - snr_db)

    def echo(self) -> Echo | None:
        room, loss_db, delay_ms = self._room, self._conditions.echo_loss_db, self._conditions.echo_delay_ms
        if loss_db is None or delay_ms is None:
            return None
        response = np.ones(1, np.float32)
        if room is not None:
            response = self._cache.get(
                self._key("echo", room),
                lambda: echo_response(self._response(room, room.loudspeaker_m), self._rate_hz),
            )
        return Echo(response * np.float32(10 ** (-loss_db / 20)), round(delay_ms * self._rate_hz / 1000))

    def _wet(self, dry: NDArray[np.float32], level_dbfs: float) -> NDArray[np.float32]:
        from scipy.signal import fftconvolve

        wet = dry
        if self._room is not None:
            wet = fftconvolve(wet, self._response(self._room, self._room.mouth_m))
        if self._device is not None:
            wet = through_microphone(wet, self._device, self._rate_hz)
        # A room or device changes the sound and not its level, so that neither shifts the SNR.
        return at_level(wet, level_dbfs, self._rate_hz, length=len(dry))

    def _response(self, room: Room, source_m: Point) -> NDArray[np.float32]:
        return self._cache.get(
            self._key("room", room, source_m), lambda: room_response(room, source_m, self._rate_hz)
        )

    def _noise_loop(self, name: str) -> NDArray[np.float32]:
        return self._cache.get(
            self._key("noise", name, NOISES[name], self._device),
            lambda: noise_loop(NOISES[name], self._device, seed=_stream(name), rate_hz=self._rate_hz),
        )

    def _key(self, *parts: object) -> tuple[object, ...]:
        return (_RECIPE, self._rate_hz, *parts)
