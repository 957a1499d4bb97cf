"""From a recording's two channels to its timeline, which is judged as a dialled call's is."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

import numpy as np

from orchestrator.store.real_calls import BRIEF_STEP, SCRIPT, WORDY_STEP
from scenarios.record.recording import Recording, Said
from scenarios.scoring import judge
from scenarios.script.model import Rules
from scenarios.timeline import tolerances as allowed
from scenarios.timeline.hearing import Sound
from scenarios.timeline.model import Timeline
from scenarios.timeline.sounds import Sounds, Span
from scenarios.timeline.stored import RouteShows
from scenarios.verdict import FailureKind, Scoring, Verdict
from workers.recorded.listening import Echo, Heard, listen
from workers.recorded.reading import Tracks
from workers.recorded.spectra import FRAME_MS, ratio, runs_of
from workers.recorded.speech import Speech, find_speech, restored

# From the speech on two channels to what a timeline starts from: the caller's lines, the agent's sounds.

# Of the level at a sound's end. A cut in a consonant reaches only the first, and so may a word's own end.
_CUT_DB, _SURELY_CUT_DB = -12, -6
_SAME_TURN_MS, _FASTEST_STOP_MS = 800, 150

S = TypeVar("S", bound=Span)


@dataclass(frozen=True, slots=True)
class Turn:
    line: Said
    speech: Sequence[Speech]


def sounds_of(agent: Sequence[Speech], caller: Sequence[Speech]) -> list[Sound]:
    """The fainter a sound's last moment, the more must agree before it is said to break off."""
    starts_ms = [each.start_ms for each in caller]

    def since_caller_ms(sound: Speech) -> float:
        begun = bisect_left(starts_ms, sound.end_ms)
        return sound.end_ms - caller[begun - 1].end_ms if begun else float("inf")

    is_last = [two.start_ms - one.end_ms >= allowed.STOPPED_MS for one, two in pairwise(agent)] + [True]
    own_pauses = [
        sound.last_db > _SURELY_CUT_DB
        for sound, last in zip(agent, is_last, strict=False)
        if not last and since_caller_ms(sound) >= allowed.REACTION_MS
    ]
    # A voice that is spliced together breaks off at every pause, so its breaking off shows nothing.
    is_spliced = sum(own_pauses) > len(own_pauses) / 2

    sounds: list[Sound] = []
    began_ms = 0.0
    for sound, last in zip(agent, is_last, strict=False):
        if not sounds or _yields_floor(sounds[-1], sound):
            began_ms = sound.start_ms
        if sound.last_db > _SURELY_CUT_DB:
            breaks_off = last or since_caller_ms(sound) < allowed.REACTION_MS
        else:
            was_talked_over = since_caller_ms(sound) < min(allowed.LATEST_STOP_MS, sound.end_ms - began_ms)
            breaks_off = sound.last_db > _CUT_DB and last and was_talked_over
        sounds.append(Sound(sound.start_ms, sound.end_ms, breaks_off and not is_spliced))
    return sounds


def turns_of(caller: Sequence[Speech], agent: Sequence[Sound]) -> list[Turn]:
    floors = _runs(agent, [_yields_floor(*pair) for pair in pairwise(agent)])
    starts_ms, ends_ms = [each[0].start_ms for each in floors], [each[-1].end_ms for each in floors]

    def parted(speech: Speech, following: Speech) -> bool:
        at_ms = following.start_ms
        answered = bisect_left(starts_ms, speech.end_ms) < bisect_left(starts_ms, at_ms)
        # A stop too soon to be a reaction to these words is one to the words before.
        was_stopping = bisect_left(ends_ms, at_ms) < bisect_left(ends_ms, at_ms + _FASTEST_STOP_MS)
        return answered or at_ms - speech.end_ms >= (allowed.STOPPED_MS if was_stopping else _SAME_TURN_MS)

    def turn(speech: Sequence[Speech]) -> Turn:
        start_ms, end_ms = speech[0].start_ms, speech[-1].end_ms
        begun = bisect_left(starts_ms, start_ms)
        cuts_in = any(
            min(sound.end_ms, end_ms) - max(sound.start_ms, start_ms) >= allowed.LEAST_OVERLAP_MS
            for sound in (floors[begun - 1] if begun else ())
        )
        is_brief = sum(each.end_ms - each.start_ms for each in speech) < allowed.BACKCHANNEL_MS
        step = BRIEF_STEP if is_brief else WORDY_STEP
        return Turn(Said(start_ms, end_ms, "", "cut-in" if cuts_in else "turn", step), speech)

    return [turn(speech) for speech in _runs(caller, [parted(*pair) for pair in pairwise(caller)])]


def _yields_floor(sound: Sound, following: Span) -> bool:
    quiet_ms = following.start_ms - sound.end_ms
    return quiet_ms >= (allowed.GAVE_WAY_MS if sound.breaks_off else allowed.STOPPED_MS)


def _runs(spans: Sequence[S], parted: Sequence[bool]) -> list[Sequence[S]]:
    edges = [0, *(index for index, each in enumerate(parted, 1) if each), len(spans)]
    return [spans[start:end] for start, end in pairwise(edges) if start < end]


# Under the least step of mu-law, and of any microphone.
_SILENT_DBFS = -85
# Loud and long enough for an agent to take it for a caller.
_NOISE_DBFS, _NOISE_FRAMES = -40, 5
_SECOND_FRAMES = 1000 // FRAME_MS


@dataclass(frozen=True, slots=True)
class Overlap:
    """A verdict of the check `stop`, with what a report and a replay need beside it."""

    verdict: Verdict
    turn: Turn
    offset_ms: float
    """From the start of the utterance to the onset."""

    @property
    def onset_ms(self) -> float:
        return self.verdict.start_ms

    @property
    def stop_ms(self) -> float | None:
        return self.verdict.value


@dataclass(frozen=True)
class Measured:
    duration_ms: float
    turns: list[Turn]
    overlaps: list[Overlap]
    echo: Echo | None
    scoring: Scoring

    @property
    def unprompted_stops_ms(self) -> list[float]:
        verdicts = self.scoring.verdicts
        return [each.start_ms for each in verdicts if each.failure_kind is FailureKind.SELF_INTERRUPTED]


def measure(tracks: Tracks, rules: Rules) -> Measured:
    """Raises BadAudio."""
    heard = listen(tracks)
    caller, agent = find_speech(heard.caller), find_speech(restored(heard.agent, heard.caller))
    return from_speech(
        caller, agent, tracks.duration_ms, rules, heard.echo, _dead(heard, caller), _noises(heard)
    )


def from_speech(
    caller: Sequence[Speech],
    agent: Sequence[Speech],
    end_ms: float,
    rules: Rules,
    echo: Echo | None = None,
    dead: Sequence[Span] = (),
    noises: Sequence[Span] = (),
) -> Measured:
    sounds = sounds_of(agent, caller)
    turns = turns_of(caller, sounds)
    # Hours of audio do not fit in memory. Its sounds are measured already, so the track gives only a length.
    track = np.broadcast_to(np.int16(0), round(end_ms))
    lines, loss_db = tuple(turn.line for turn in turns), echo.loss_db if echo else None
    route = RouteShows(
        scripted=False,
        caller_dead=tuple((span.start_ms, span.end_ms) for span in dead),
        caller_noises=tuple((span.start_ms, span.end_ms) for span in noises),
        echo_delay_ms=echo.delay_ms if echo else None,
    )
    recording = Recording(1000, track, track, lines, residual_echo_loss_db=loss_db)
    timeline = Timeline(recording, SCRIPT, rules, found=Sounds(tuple(sounds)), route=route)
    scoring = judge(timeline)
    by_onset = {turn.line.start_ms: turn for turn in turns}
    overlaps = [
        Overlap(verdict, by_onset[verdict.start_ms], verdict.start_ms - utterance.start_ms)
        for verdict in scoring.verdicts
        if verdict.check == "stop" and (utterance := timeline.utterance_at(verdict.start_ms))
    ]
    return Measured(end_ms, turns, overlaps, echo, scoring)


def _noises(heard: Heard) -> list[Span]:
    """Whatever stands out on the caller's channel, speech or not, and is not the agent's echo."""
    is_loud = np.maximum(heard.caller.sure, heard.caller_tones) > ratio(_NOISE_DBFS)
    found = runs_of(is_loud, bridge=0)
    return [Span(start * FRAME_MS, end * FRAME_MS) for start, end in found if end - start >= _NOISE_FRAMES]


def _dead(heard: Heard, speech: list[Speech]) -> list[Span]:
    """When the caller's channel would not have shown them speaking."""
    if not speech and not heard.echo:
        return [Span(0, len(heard.caller_power) * FRAME_MS)]
    is_silent = heard.caller_power < ratio(_SILENT_DBFS)
    is_idle = np.ones_like(is_silent)
    for sound in speech:
        first, last = round(sound.start_ms / FRAME_MS), round(sound.end_ms / FRAME_MS)
        is_idle[max(0, first - _SECOND_FRAMES // 2) : last + _SECOND_FRAMES // 2] = False
    # A line with a noise gate is silent whenever the caller is. Any other is silent only when it is down.
    if not any(end - start >= _SECOND_FRAMES // 2 for start, end in runs_of(is_idle & ~is_silent, bridge=0)):
        return []
    silences = runs_of(is_silent, bridge=0)
    return [
        Span(start * FRAME_MS, end * FRAME_MS) for start, end in silences if end - start >= _SECOND_FRAMES
    ]
