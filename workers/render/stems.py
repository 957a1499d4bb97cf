"""Render what a call will sound like, before it is dialled.

What is slow to make is cached, and never depends on a call's seed or on a finely drawn number, so the cache
stays small however many calls there are. Takes, gains and offsets are chosen on top of it.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from orchestrator.errors import InputError, Problem
from orchestrator.plan.protocols import PROTOCOLS
from orchestrator.spec import CallSpec
from personas.augment import recipe
from personas.lines import TAKES, at_level, augmented, line_key, recorded_line, speak_line
from personas.model import Persona, PiperVoiceName
from personas.voices.base import VoiceError
from presets import catalog
from presets.acoustics import render
from presets.model import FRAME_MS, Conditions
from presets.noises.render import drawn_files, render_noise
from presets.noises.scenes import EVENTS, trimmed
from presets.path import FULL_SCALE, Clips, Speech, Stems, Transport, lag_samples
from scenarios.language.base import Language
from scenarios.language.registry import bystander_for, language_of
from scenarios.script.steps import CutIn, Resume, Step
from workers.render.cache import ArrayCache
from workers.secrets import read_secrets

_RECIPE = 3  # Part of every cache key. Raise it when a change of code changes the samples.
_MAKEUP_S = 6
# For each repeat of an answer, how many takes on it is and its share of the usual rate.
_REPEATS = (1, 0.9), (2, 0.8), (1, 1), (2, 1)
# A codec may filter out most of a rumble. Noise too faint for it to carry at all is not forced through it.
_MOST_MAKEUP_DB, _MOST_FAINT_MAKEUP_DB, _FAINT_DBFS = 18, 6, -60
_BYSTANDER_DB = -18
Samples = NDArray[np.float32]


@dataclass(frozen=True)
class Studio:
    """Raises InputError if a voice or the user's audio cannot be had, or a line cannot be said."""

    cache: ArrayCache
    clips: Clips

    def render(self, spec: CallSpec) -> Stems:
        script, rate_hz = spec.script, spec.route.rate_hz
        stems = self.render_lines(
            spec.persona,
            _less_the_wire(spec),
            script.lines,
            seed=spec.seed,
            rate_hz=rate_hz,
            steps=script.steps,
            language=script.language,
        )
        if script.door:
            session = _Session(self, spec.conditions, spec.seed, rate_hz)
            with _for_voice_of(spec.persona):
                again = {
                    each.say: session.repeats(spec.persona, each.say)
                    for each in script.door.answers
                    if each.say
                }
            stems = replace(stems, again=again)
        if stems.transport.loss_pct and PROTOCOLS[spec.route.protocol].loses_packets:
            return replace(stems, transport=replace(stems.transport, loss_pct=0), lossy_wire=stems.transport)
        return stems

    def speak_once(self, spec: CallSpec, text: str) -> Speech:
        """A line that is in no script. It is not cached, since `delete` could not find it there."""
        session = _Session(self, spec.conditions, spec.seed, spec.route.rate_hz, keeps_lines=False)
        with _for_voice_of(spec.persona):
            return session.speech(spec.persona, text)

    def render_lines(
        self,
        persona: Persona,
        conditions: Conditions,
        texts: Iterable[str],
        *,
        seed: int,
        rate_hz: int,
        steps: Sequence[Step] = (),
        language: str = "en",
    ) -> Stems:
        with _for_voice_of(persona):
            return _Session(self, conditions, seed, rate_hz).stems(
                persona, texts, steps, language_of(language)
            )


@contextmanager
def _for_voice_of(persona: Persona) -> Iterator[None]:
    try:
        yield
    except VoiceError as error:
        raise InputError(Problem(f"a voice for persona {persona.name}", error.cause, error.fix)) from error


def _less_the_wire(spec: CallSpec) -> Conditions:
    """The wire's own delay is part of an echo's, as far as the shortest echo allows."""
    path, lag_ms = spec.conditions, catalog.wire_lag_ms(spec.route.wire_codec)
    if not lag_ms or path.echo_delay_ms is None:
        return path
    rate_hz = spec.route.rate_hz
    least_ms = (
        FRAME_MS
        + catalog.lag_ms(path.codec, rate_hz)
        + catalog.echo_control_lag_ms(path.echo_control, rate_hz)
    )
    return path.model_copy(update={"echo_delay_ms": max(path.echo_delay_ms - lag_ms, least_ms)})


class _Session:
    def __init__(
        self, studio: Studio, conditions: Conditions, seed: int, rate_hz: int, *, keeps_lines: bool = True
    ) -> None:
        self._keeps_lines = keeps_lines
        self._studio, self._path, self._seed, self._rate_hz = studio, conditions, seed, rate_hz
        self._sources = rate_hz, self._cached, studio.clips

    def stems(
        self, persona: Persona, texts: Iterable[str], steps: Sequence[Step], language: Language
    ) -> Stems:
        path, rate_hz = self._path, self._rate_hz
        transport = Transport(
            path.codec, path.loss_pct, path.loss_burst_ms, path.delay_ms, self._stream("loss")
        )
        lag = lag_samples(transport, rate_hz) + round(
            catalog.echo_control_lag_ms(path.echo_control, rate_hz) * rate_hz / 1000
        )
        lines = {text: self.speech(persona, text) for text in texts}
        for step in steps:
            if isinstance(step, CutIn) and step.say and step.recording:
                lines[step.say] = self._recorded(step.recording)
        return Stems(
            rate_hz,
            lines,
            noise=self._noise(path, persona.level_dbfs + self._makeup_db(persona), self._stream("noise")),
            echo=render.render_echo(path, self._stream("echo"), *self._sources, lag_samples=lag),
            gain_db=path.gain_db,
            clip_dbfs=path.clip_dbfs,
            echo_control=path.echo_control,
            transport=transport,
            lag_samples=lag,
            jitter_ms=path.jitter_ms,
            jitter_seed=self._stream("jitter"),
            asides=self._asides(persona, steps, language),
        )

    def _asides(
        self, persona: Persona, steps: Sequence[Step], language: Language
    ) -> dict[int, tuple[str, Speech]]:
        asides: dict[int, tuple[str, Speech]] = {}
        for index, step in enumerate(steps):
            if isinstance(step, CutIn | Resume) and step.sound:
                name = step.sound[self._stream("sound", index) % len(step.sound)]
                asides[index] = name, self._sound(name, persona.level_dbfs)
            elif isinstance(step, CutIn) and step.bystander:
                asides[index] = step.bystander, self._further_off(persona, step.bystander, language)
        return asides

    def _sound(self, name: str, level_dbfs: float) -> Speech:
        take = self._stream("take", name) % TAKES

        def make() -> Samples:
            return trimmed(EVENTS[name](np.random.default_rng(take), self._rate_hz))

        dry = self._cached(("sound", name, take), make)
        return self._placed(("near sound", name, take, level_dbfs), dry, level_dbfs, render.at_microphone)

    def _further_off(self, persona: Persona, text: str, language: Language) -> Speech:
        other, level_dbfs = bystander_for(persona, language), persona.level_dbfs + _BYSTANDER_DB
        key = "bystander", *line_key(other, text, 0), level_dbfs
        return self._placed(key, self._dry(other, text, 0), level_dbfs, render.from_afar, text)

    def _noise(
        self, path: Conditions, speech_dbfs: float, seed: int, files: dict[str, int] | None = None
    ) -> Samples | None:
        return render_noise(
            path,
            speech_dbfs,
            seed,
            *self._sources,
            speak=self._bystander,
            near=lambda samples: render.through_microphone(samples, path, self._rate_hz),
            afar=lambda samples: render.from_afar(samples, path, *self._sources),
            files=files,
        )

    def _makeup_db(self, persona: Persona) -> float:
        """Speech codecs and cancellers let less noise through than speech, and the SNR is the agent's."""
        path = self._path
        if path.snr_db is None or (path.codec, path.echo_control) == ("none", "off"):
            return 0
        level_dbfs = 6 * round((persona.level_dbfs + path.gain_db - path.snr_db) / 6)
        files = drawn_files(path, self._stream("noise"), *self._sources)

        def measure() -> Samples:
            from presets.bank import through_path  # Loads the codecs.

            noise = self._noise(path.model_copy(update={"snr_db": 0}), level_dbfs, 0, files)
            assert noise is not None
            before = noise[: _MAKEUP_S * self._rate_hz]
            stems = Stems(self._rate_hz, {}, echo_control=path.echo_control, transport=Transport(path.codec))
            after = through_path(stems, before, np.zeros_like(before)) / FULL_SCALE
            return np.array([10 * np.log10(before.var() / (after.var() + 1e-12))], np.float32)

        key = path.noise, path.room, path.rt60_s, path.device, path.codec, path.echo_control, level_dbfs
        most_db = _MOST_FAINT_MAKEUP_DB if level_dbfs < _FAINT_DBFS else _MOST_MAKEUP_DB
        return float(self._cached(("makeup", *key, *files.values()), measure).clip(-most_db, most_db)[0])

    def repeats(self, persona: Persona, text: str) -> tuple[Speech, ...]:
        """Each sounds different, as the same sound would only be misheard in the same way."""
        paced = (
            (later, persona.model_copy(update={"rate": persona.rate * share})) for later, share in _REPEATS
        )
        return tuple(self.speech(each, text, later) for later, each in paced)

    def speech(self, persona: Persona, text: str, later: int = 0) -> Speech:
        path, take = self._path, (self._stream("take", text) + later) % TAKES
        dry, key = self._dry(persona, text, take), line_key(persona, text, take)
        if steps := recipe(persona.augment, path.augment):
            key = (*key, steps)
            dry = self._cached(
                ("augmented", *key), partial(augmented, dry, persona, steps, self._rate_hz), text
            )
        if (path.room, path.rt60_s, path.device) == ("none", None, "none"):
            return Speech(dry, len(dry))
        return self._placed(("wet", *key), dry, persona.level_dbfs, render.at_microphone, text)

    def _recorded(self, reference: str) -> Speech:
        dry, level_dbfs = recorded_line(self._studio.clips(reference, self._rate_hz), self._rate_hz)
        if (self._path.room, self._path.rt60_s, self._path.device) == ("none", None, "none"):
            return Speech(dry, len(dry))
        return self._placed(("recording", reference), dry, level_dbfs, render.at_microphone)

    def _placed(
        self,
        key: tuple[object, ...],
        dry: Samples,
        level_dbfs: float,
        hear: Callable[..., Samples],
        says: str | None = None,
    ) -> Speech:
        path = self._path

        def wet() -> Samples:
            # A room or device changes the sound and not its level, so that neither shifts the SNR.
            return at_level(hear(dry, path, *self._sources), level_dbfs, self._rate_hz, length=len(dry))

        place = path.room, path.rt60_s, path.device
        made_of = catalog.ROOMS.get(path.room), catalog.DEVICES.get(path.device)
        return Speech(self._cached((*key, *place, *made_of), wet, says), len(dry))

    def _dry(self, persona: Persona, text: str, take: int) -> Samples:
        rate_hz, clips = self._rate_hz, self._studio.clips
        speak = partial(speak_line, persona, text, take=take, rate_hz=rate_hz, clips=clips, secret=_secret)
        return self._cached(("line", *line_key(persona, text, take)), speak, text)

    def _bystander(self, voice: str, text: str) -> Samples:
        return self._dry(Persona(name="bystander", voice=PiperVoiceName(piper=voice)), text, 0)

    def _cached(
        self, key: tuple[object, ...], make: Callable[[], Samples], says: str | None = None
    ) -> Samples:
        if says and not self._keeps_lines:
            return self._studio.cache.unkept(make)
        return self._studio.cache.get((_RECIPE, self._rate_hz, *key), make, says=says)

    def _stream(self, *names: object) -> int:
        """A random number that depends on the call's seed and these names alone."""
        return int.from_bytes(hashlib.blake2b(repr((self._seed, *names)).encode(), digest_size=8).digest())


def _secret(name: str) -> str:
    return read_secrets([name])[name]
