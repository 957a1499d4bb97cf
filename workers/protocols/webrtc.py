"""Opus on RTP (RFC 7587), as every WebRTC call has it, and RTVI on a data channel."""

import hashlib
import struct
from collections.abc import Iterable, Sequence
from typing import ClassVar

import numpy as np
import opuslib_next
import orjson

from presets.model import FRAME_MS
from scenarios.record.recording import Samples, Signalled
from scenarios.record.trace import TraceEvent
from scenarios.timeline.hearing import RTP_BEGAN, RTP_HOLE
from workers.protocols.base import Audio, Binary, Dialect, Ended, FromAgent, Malformed, Refused, Setup, Traced
from workers.protocols.pipecat import CLIENT_READY, Account, read_rtvi, rtvi
from workers.protocols.sip.playout import (
    HEADER,
    MARKER,
    VERSION_2,
    Packet,
    Playout,
    Sequencer,
    is_quiet,
    parse_packet,
)

# A call's audio as Opus packets. The connection encrypts them, and hands over only the agent's voice.

TICKS_PER_MS = 48
# At this rate Opus keeps the level of speech and noise alike, so what the agent hears is the preset's alone.
_BIT_RATE = 64_000
_COMPLEXITY = 3
_LONGEST_PACKET_MS = 120
# Decoding is dear, and a few bytes can stand for 120 ms.
_MOST_AHEAD_MS = 5000
# A call that ends sooner with no audio was refused.
_ONE_WAY_MS = 3000


class OpusRtp(Dialect):
    """The codec's delay is left in the audio. `catalog.wire_lag_ms` takes it off the caller's side."""

    keeps_time = True
    signals_apart = True
    speaks_text: ClassVar[bool] = False
    """Whether messages on the data channel are sent as text."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._sequence, self._timestamp, self.ssrc = struct.unpack_from(
            "!HII", hashlib.sha256(setup.id.encode()).digest()
        )
        self._sequence >>= 1  # SRTP cannot follow a wrap that comes before the first packet that it sees.
        self.payload_type = 111
        """The connection sets what was agreed."""
        self._per_ms = setup.route.rate_hz // 1000
        self._encoder = opuslib_next.Encoder(setup.route.rate_hz, 1, opuslib_next.APPLICATION_AUDIO)
        self._encoder.bitrate, self._encoder.complexity = _BIT_RATE, _COMPLEXITY
        self._decoder = opuslib_next.Decoder(setup.route.rate_hz, 1)
        self._sequencer, self._playout = Sequencer(), Playout(TICKS_PER_MS)
        self._marker = MARKER
        self._is_open = self._began = self._heard = False
        self._their_next, self._follows_loss, self._decoded_ms = -1, False, 0.0

    def encode(self, frames: Samples) -> Sequence[bytes]:
        return [row.tobytes() for row in frames]  # Opus has state, so each call encodes its own.

    def opening(self) -> Sequence[bytes]:
        self._is_open = True
        return ()

    def audio(self, payload: bytes) -> Sequence[bytes]:
        self._sequence = (self._sequence + 1) & 0xFFFF
        self._timestamp = (self._timestamp + FRAME_MS * TICKS_PER_MS) & 0xFFFFFFFF
        kind, self._marker = self._marker | self.payload_type, 0
        header = HEADER.pack(VERSION_2, kind, self._sequence, self._timestamp, self.ssrc)
        return [Binary(header + self._encoder.encode(payload, FRAME_MS * self._per_ms))]

    def receive(self, message: bytes, at_ms: float, *, is_text: bool) -> Sequence[FromAgent]:
        if is_text:
            return self._read_data(message, at_ms)
        if not self._is_open:  # The clock has not started, so the packet has no place on it.
            return ()
        try:
            packet = parse_packet(message, at_ms)
        except ValueError as error:
            return [Malformed(f"the agent sent a bad RTP packet: {error}")]
        return self._play(self._sequencer.add(packet)) if packet else ()

    def tick(self, at_ms: float) -> Sequence[FromAgent]:
        events = self._play(self._sequencer.overdue(at_ms)) if self._sequencer.waiting else []
        if not self._began:
            self._began = True
            events.append(Signalled(0, "caller", RTP_BEGAN, {"codec": "opus"}))
        if hole := self._playout.take_hole(at_ms):
            length = {"length-ms": f"{hole.end_ms - hole.start_ms:.0f}"}
            events.append(Signalled(hole.start_ms, "agent", RTP_HOLE, length))
        return events

    def ended(self, at_ms: float) -> Refused | None:
        if self._heard or at_ms < _ONE_WAY_MS:
            return None
        cause = f"the agent connected, and sent no packet of Opus in {at_ms / 1000:.0f} s"
        return Refused(f"one-way audio: {cause}. Fix: turn on its audio output, and see its log")

    def _read_data(self, message: bytes, at_ms: float) -> Sequence[FromAgent]:
        """A message from a data channel."""
        return ()

    def _note_sound(self, length_ms: float, at_ms: float) -> None:
        """Told of each packet that is not silence."""

    def _play(self, packets: Iterable[Packet]) -> list[FromAgent]:
        events: list[FromAgent] = []
        for packet in packets:
            self._follows_loss |= packet.sequence != self._their_next
            self._their_next = (packet.sequence + 1) & 0xFFFF
            if packet.payload:  # Without one it is padding, sent to measure the path.
                events.append(self._decode(packet))
        return events

    def _decode(self, packet: Packet) -> FromAgent:
        if self._decoded_ms > 2 * packet.at_ms + _MOST_AHEAD_MS:
            return Malformed("the agent sent audio far faster than it plays")
        try:
            pcm = self._decoder.decode(packet.payload, _LONGEST_PACKET_MS * self._per_ms)
        except opuslib_next.OpusError:
            return Malformed("the agent sent a packet that is not Opus")
        samples = np.frombuffer(pcm, np.int16)
        length_ms = len(samples) / self._per_ms
        at_ms = self._playout.place(packet, samples, length_ms, follows_loss=self._follows_loss)
        self._heard, self._follows_loss, self._decoded_ms = True, False, self._decoded_ms + length_ms
        if not is_quiet(samples):
            self._note_sound(length_ms, at_ms)
        return Audio(samples, at_ms)


# A Pipecat bot on SmallWebRTC, or any agent that takes the same offer.


class WebRtc(OpusRtp):
    speaks_text = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._account = Account()
        self._sent = 0

    def opening(self) -> Sequence[bytes]:
        return [*super().opening(), self._rtvi("client-ready", CLIENT_READY)]

    def key(self, key: str) -> Sequence[bytes]:
        return [self._rtvi("dtmf", {"buttons": [key]})]

    def final_trace(self, end_ms: float) -> Sequence[TraceEvent]:
        return [*self._account.wordless_turns(), *self._account.unfinished()]

    def _note_sound(self, length_ms: float, at_ms: float) -> None:
        self._account.note_audio(length_ms, at_ms)

    def _read_data(self, message: bytes, at_ms: float) -> Sequence[FromAgent]:
        try:
            body = orjson.loads(message)
        except ValueError:
            return ()  # What an agent says on its channel is of its own design.
        match body:
            case {"type": "signalling", "message": {"type": "peerLeft"}}:
                return [Ended("it left the call")]
            case {"label": "rtvi-ai", "type": "bot-interrupted"}:
                return [*map(Traced, self._account.interrupt(at_ms))]
        return read_rtvi(body, self._account, at_ms)

    def _rtvi(self, kind: str, data: object) -> bytes:
        self._sent += 1
        return rtvi(kind, self._sent, data)
