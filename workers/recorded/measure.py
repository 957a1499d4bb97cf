"""From a recording's two channels to its timeline, which is judged as a dialled call's is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from orchestrator.store.real_calls import SCRIPT
from scenarios.model import Rules
from scenarios.recording import Recording
from scenarios.scoring import judge
from scenarios.timeline.account import RouteShows
from scenarios.timeline.model import Timeline
from scenarios.timeline.sounds import Sounds, Span
from scenarios.verdict import FailureKind, Scoring, Verdict
from workers.recorded.ducking import restored
from workers.recorded.listening import Echo, Heard, listen
from workers.recorded.reading import Tracks
from workers.recorded.spectra import FRAME_MS, ratio, runs_of
from workers.recorded.speech import Speech, find_speech
from workers.recorded.turns import Turn, sounds_of, turns_of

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
