"""One call, with no socket and no clock: it is told the time, and returns the messages to send."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from presets.catalog import wire_lag_ms
from presets.model import FRAME_MS
from presets.path import FULL_SCALE, Stems
from presets.transport.network import lost
from scenarios.record.recording import (
    EndedBy,
    Event,
    HungUp,
    MarkReturned,
    RanLate,
    Recording,
    Said,
    Samples,
    Signalled,
    Violation,
)
from scenarios.record.trace import TraceEvent, merged
from scenarios.script.model import Rules, Script
from scenarios.timeline.profile import Profile
from scenarios.timeline.sounds import amplitude, window_rms
from scenarios.timeline.tolerances import GAVE_WAY_MS
from workers.engine.caller import Caller
from workers.engine.door import KEPT_WAITING, DoorCaller, Overheard, Understood
from workers.engine.ear import Ear
from workers.engine.mouth import Mouth
from workers.engine.playback import Playback, blank_track
from workers.protocols.base import (
    Audio,
    Clear,
    Dialect,
    Ended,
    FromAgent,
    Malformed,
    Mark,
    Refused,
    Reply,
    Traced,
)

# How much of a line the path's echo control removed, as it may while both sides talk.

# A frame within this of the line's loudest is speech, and speech that arrives this much weaker is gone.
_SPEECH, _GONE = 10 ** (-20 / 20), 10 ** (-15 / 20)
# An agent stops for a line's start, so losing that is as bad as losing the same share of it all.
_START_MS = 600


def suppressed_share(line: Said, spoken: NDArray[np.float32], sent: Samples, stems: Stems) -> float:
    """Of the speech in the whole line or in its start, whichever is more."""
    per_ms = stems.rate_hz // 1000
    start, length = round(line.start_ms * per_ms), round((line.end_ms - line.start_ms) * per_ms)
    after = window_rms(sent[start + round(line.delay_ms * per_ms) :][:length], FRAME_MS * per_ms)
    before = window_rms(spoken[start - stems.lag_samples :][:length], FRAME_MS * per_ms)[: len(after)]
    if not before.any():
        return 0.0
    speech = before > before.max() * _SPEECH
    gone = speech & (after < before * FULL_SCALE * 10 ** (stems.gain_db / 20) * _GONE)
    ends = _START_MS // FRAME_MS, len(speech)
    return round(max(int(gone[:end].sum()) / max(1, int(speech[:end].sum())) for end in ends), 2)


NOTED_LATENESS_MS = 5
# An agent that passes any of these is flooding us, and its call ends so that the others do not suffer.
MAX_VIOLATIONS = 50
MAX_EVENTS = 100_000
MAX_QUEUED_MS = 600_000
MAX_TOLD_BYTES = 8 * 2**20
# Messages that leave nothing behind still cost time, and small ones cost more than their size.
MAX_RECEIVED_BYTES, MAX_RECEIVED_BYTES_PER_MS, MESSAGE_COST_BYTES = 64 * 2**20, 1000, 500


class Call:
    def __init__(
        self, dialect: Dialect, script: Script, rules: Rules, stems: Stems, profile: Profile | None = None
    ) -> None:
        self.dialect = dialect
        self._wire_lag = round(wire_lag_ms(dialect.setup.route.wire_codec) * stems.rate_hz / 1000)
        if self._wire_lag:
            stems = replace(stems, lag_samples=stems.lag_samples + self._wire_lag)
        self.stems = stems
        self.ending: HungUp | None = None
        self.payload: bytes | None = None
        """The next frame, prepared before it is due."""
        self.position = 0
        """The first sample of the frame to prepare next."""
        self._per_ms = stems.rate_hz // 1000
        self._due_ms = 0.0
        self._limit_ms = int(rules.limits.max_call_s * 1000) // FRAME_MS * FRAME_MS
        self._lateness_limit_ms = max(rules.limits.lateness_ms, GAVE_WAY_MS)
        """A longer hole in the agent's audio could pass for a stop. Scoring weighs any shorter one."""
        length = (self._limit_ms + FRAME_MS) * self._per_ms
        self.sent = blank_track(length, np.int16)
        self.playback = Playback(stems.rate_hz, length, amplitude(rules.limits.audible_dbfs))
        profile = profile or Profile()
        background = 0.0 if profile.background_dbfs is None else amplitude(profile.background_dbfs)
        self.ear = Ear(self.playback, stems.rate_hz, rules.limits.audible_dbfs, background)
        self._events: list[Event] = []
        self.mouth = Mouth(stems, length, self._events, self.playback)
        self.residual_echo_loss_db: float | None = None
        self.refusal: Refused | None = None
        self._trace: list[TraceEvent] = []
        self._violations = self._told_bytes = self._received_bytes = 0
        self._lateness_ms = 0.0
        wire = stems.lossy_wire
        self._lost = lost(wire.loss_pct, wire.loss_burst_ms, wire.seed) if wire else None
        self.overheard: Overheard | None = None
        """For whoever runs the call to take, and to answer by setting `understood`."""
        self.understood: Understood | None = None
        self.kept_agent_waiting = False
        self._performance = (DoorCaller if script.door else Caller)(self, script, rules, profile).perform()

    def receive(self, message: bytes, at_ms: float, *, is_text: bool = True) -> list[bytes]:
        """Takes a message from the agent, and returns what must be sent back at once."""
        if self.ending:
            return []
        self._received_bytes += len(message) + MESSAGE_COST_BYTES
        return self.take(self.dialect.receive(message, at_ms, is_text=is_text), at_ms)

    def take(self, events: Iterable[FromAgent], at_ms: float) -> list[bytes]:
        if self.ending:
            return []
        # What has been heard cannot change, even if the timer that played it fired a little early.
        now = round((at_ms if at_ms > self.ear.now_ms else self.ear.now_ms) * self._per_ms)
        playback, replies = self.playback, []
        for event in events:
            match event:
                case Audio():
                    if event.at_ms is None:
                        dry = playback.queue(event.samples, now)
                    else:
                        dry = playback.place(event.samples, round(event.at_ms * self._per_ms))
                    if dry:
                        self.log(dry)
                case Mark():
                    playback.mark(event.name)
                case Clear():
                    # Marks whose audio has played come back whatever becomes of the rest.
                    replies += self._due_marks(now)
                    self.log(cleared := playback.clear(now, returns_marks=event.returns_marks))
                    self.ear.note_clear(cleared)
                    replies += self.dialect.cleared(cleared)
                case Malformed():
                    self.log(Violation(at_ms, event.detail))
                    self._violations += 1
                case Traced():
                    self._trace.append(event.event)
                    self._told_bytes += len(event.event.model_dump_json())
                case Signalled():
                    self.log(event)
                    self._told_bytes += len(event.name) + sum(map(len, event.fields.values()))
                case Reply():
                    replies.append(event.message)
                case Ended():
                    self.hang_up(at_ms, "agent", event.detail)
                case Refused():
                    self.refusal = event
                    self.hang_up(at_ms, "agent", event.reason)
        if (
            self._violations >= MAX_VIOLATIONS
            or len(self._events) + len(playback.marks) + len(self._trace) >= MAX_EVENTS
            or playback.end - now > MAX_QUEUED_MS * self._per_ms
            or self._told_bytes > MAX_TOLD_BYTES
            or self._received_bytes > MAX_RECEIVED_BYTES + at_ms * MAX_RECEIVED_BYTES_PER_MS
        ):
            self.break_off(at_ms, "the agent flooded the call with messages or audio")
        return replies + self._due_marks(now) if playback.marks else replies

    def due(self, at_ms: float) -> list[bytes]:
        """The messages of this tick: the opening at first, then the frame that has just been spoken."""
        dialect = self.dialect
        if self.payload is None:
            self._due_ms = FRAME_MS
            return list(dialect.opening())
        self._note_lateness(at_ms)
        self._due_ms += FRAME_MS
        messages = self.take(dialect.tick(at_ms), at_ms) if dialect.keeps_time else []
        packets = dialect.audio(self.payload)
        if not (self._lost and next(self._lost)):
            messages += packets
        if self.mouth.keys:
            messages += (message for key in self.mouth.keys for message in dialect.key(key))
            self.mouth.keys.clear()
        if self.playback.marks:
            messages += self._due_marks(self.position)
        return messages

    def ended_with_frame_unheard(self) -> bool:
        """Whether it ended after a frame had played, and before the ear was given that frame."""
        played_ms = self.position / self._per_ms
        return self.ending is not None and self.ear.now_ms < played_ms <= self.ending.at_ms

    def advance(self) -> None:
        """Lets the caller, who has heard the frame that has just played, decide what to say in the next."""
        if self.ear.now_ms >= self._limit_ms:
            self.hang_up(self.ear.now_ms, "time-limit")
        elif next(self._performance, True):
            self.hang_up(self.ear.now_ms, "caller")

    def hang_up(self, at_ms: float, by: EndedBy, detail: str = "") -> None:
        # After a stall the agent's hang-up can arrive before the tick that would reveal the stall.
        self._note_lateness(at_ms)
        if not self.ending:
            self.refusal = self.refusal or self.dialect.ended(at_ms)
            if by == "agent" and self.kept_agent_waiting:
                self.refusal = self.refusal or Refused(KEPT_WAITING)
            unplayed_ms = self.playback.audible_ms(max(at_ms, self.ear.now_ms)) if by == "agent" else 0
            self.log(ending := HungUp(at_ms, by, detail, unplayed_ms))
            self.ending = ending

    def give_up(self, reason: str) -> None:
        """For a fault on our side. The reason ends with its fix."""
        self.take([Refused(reason)], self.ear.now_ms)

    def break_off(self, at_ms: float, violation: str) -> None:
        self.log(Violation(at_ms, violation))
        self.hang_up(at_ms, "caller", violation)

    def recording(self) -> Recording:
        end = self.ear.now_ms * self._per_ms
        tracks = self._as_received(end), self.playback.track[:end]
        measured = self._lateness_ms, self.residual_echo_loss_db
        events = map(self._as_sent, self._events) if self.ending else self._events
        trace = merged(tuple(self._trace), tuple(self.dialect.final_trace(self.ear.now_ms)))
        return Recording(self.stems.rate_hz, *tracks, tuple(events), *measured, trace)

    def close(self) -> None:
        """Lets go of the audio now, as a full garbage collection is rare. What comes later is ignored."""
        self.ending = self.ending or HungUp(self.ear.now_ms, "worker")
        del self._performance, self.stems, self.sent, self.playback, self.ear, self.mouth

    def log(self, event: Event) -> None:
        self._events.append(event)

    def _as_received(self, end: int) -> Samples:
        sent = self.sent[:end]
        return np.pad(sent, (self._wire_lag, 0))[: len(sent)] if self._wire_lag else sent

    def _as_sent(self, event: Event) -> Event:
        if not isinstance(event, Said) or self.stems.echo_control == "off":
            return event
        share = suppressed_share(event, self.mouth.track, self._as_received(self.position), self.stems)
        return replace(event, suppressed_share=share)

    def _due_marks(self, now: int) -> list[bytes]:
        names = self.playback.due_marks(now)
        self._events += (MarkReturned(now / self._per_ms, name) for name in names)
        return [message for name in names for message in self.dialect.mark(name)]

    def _note_lateness(self, at_ms: float) -> None:
        lateness_ms = at_ms - self._due_ms
        if self.ending or (lateness_ms <= self._lateness_ms and lateness_ms <= NOTED_LATENESS_MS):
            return
        self._lateness_ms = max(self._lateness_ms, lateness_ms)
        if lateness_ms > NOTED_LATENESS_MS:
            self.log(RanLate(self._due_ms, lateness_ms))
        if lateness_ms > self._lateness_limit_ms:
            self.ending = HungUp(at_ms, "worker", "the worker ran late")
            self.log(self.ending)
