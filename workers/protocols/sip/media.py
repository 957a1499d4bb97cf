"""A call's audio and keys as RTP packets (RFC 3550, 3551 and 4733)."""

import hashlib
import struct
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import ClassVar

import numpy as np

from presets import g711
from presets.catalog import CODECS
from presets.model import FRAME_MS
from presets.transport.codecs import make_coder
from scenarios.record.recording import Samples, Signalled
from scenarios.timeline.hearing import RTP_BEGAN, RTP_HOLE
from workers.protocols.base import Audio, Binary, Dialect, Ended, FromAgent, Malformed, Refused, Setup
from workers.protocols.sip.playout import (
    HEADER,
    MARKER,
    TICKS_PER_MS,
    VERSION_2,
    Packet,
    Playout,
    Sequencer,
    parse_packet,
    shares_the_port,
)
from workers.protocols.sip.sdp import Media
from workers.protocols.sip.srtp import Srtp

KEY_MS = 100
LONGEST_HOLD_MS = 2000
_FORMATS = {"g711-ulaw": (0, "PCMU/8000"), "g711-alaw": (8, "PCMA/8000"), "g722": (9, "G722/8000")}
_KEYS, _KEY_TYPE, _KEY_FORMAT, _KEY_VOLUME = "0123456789*#ABCD", 101, "telephone-event/8000", 10
_KEY_EVENT, _KEY_ENDED = struct.Struct("!BBH"), 0x80
_FRAME_TICKS = FRAME_MS * TICKS_PER_MS
_OPPOSITE = {"sendonly": "recvonly", "recvonly": "sendonly"}
# A call that ends sooner with no audio was refused.
_ONE_WAY_MS = 3000
# A few packets may still have the old key after a re-INVITE.
_WRONG_KEY_PACKETS = 50
_WRONG_KEY = Refused(
    "the agent's audio does not fit the SRTP key in its SDP. "
    "Fix: check its encryption, and any relay that changes the audio or the SDP"
)


class Rtp(Dialect):
    """Until it is told what was agreed, it takes the agent to have accepted its offer as it stands."""

    keeps_time = True
    audio_attributes: ClassVar[tuple[tuple[str, str], ...]] = ()
    """Added to the audio section of each offer and answer."""

    def __init__(self, setup: Setup, *, srtp: bool = False) -> None:
        super().__init__(setup)
        self._srtp = Srtp() if srtp else None
        self.local = "our address"
        """Where the agent was asked to send its audio, for messages."""
        self._codec = codec = setup.route.wire_codec
        self._offered_type, self._format = _FORMATS[codec]
        self._audio_type = self._offered_type
        self._key_type: int | None = _KEY_TYPE
        self._direction, self._was_two_way, self._held_ms = "sendrecv", False, 0
        self._presses = any(getattr(step, "press", None) for step in setup.script.steps)
        self._presses |= any(each.press for each in setup.script.visitor.door.answers)
        self._sequence, self._timestamp, self._ssrc = struct.unpack_from(
            "!HII", hashlib.sha256(setup.id.encode()).digest()
        )
        if srtp:  # It cannot follow a wrap that comes before the first packet that the agent sees.
            self._sequence >>= 1
        self._marker = MARKER
        self._keys: deque[Iterator[bytes]] = deque()
        self._sequencer, self._playout = Sequencer(), Playout()
        self._heard, self._strange_type = False, -1
        self._began, self._their_next, self._follows_loss = False, -1, False
        self._g722 = make_coder(codec) if codec == "g722" else None
        self._decode = self._g722.decode if self._g722 else _g711_decoder(codec)
        self._lag_ms = CODECS[codec].lag_ms

    def offer(self, port: int) -> Media:
        return self._section(port, "sendrecv")

    def answer(self, port: int) -> Media:
        """To the offer that was last agreed."""
        return self._section(port, _OPPOSITE.get(self._direction, self._direction))

    def agree(self, theirs: Media) -> None:
        """Takes the agent's answer, or a new offer of its own. Raises ValueError, having changed nothing."""
        if not theirs.port:
            raise ValueError("it refuses the audio stream")
        if not self._srtp and theirs.proto.upper() != "RTP/AVP":
            raise ValueError(f"it wants {theirs.proto[:30]}, and the route offers plain RTP")
        maps = (value.lower().partition(" ") for name, value in theirs.attributes if name == "rtpmap")
        names = {str(self._offered_type): self._format.lower()}
        names |= {number: name.strip().removesuffix("/1") for number, _, name in maps}
        numbers = [each for each in theirs.formats if each.isdecimal() and len(each) < 4 and int(each) < 128]
        types = {names.get(number): int(number) for number in reversed(numbers)}
        if self._format.lower() not in types:
            raise ValueError(f"it does not take {self._codec}")
        if self._srtp:
            self._srtp.agree(theirs)
        self._audio_type, self._key_type = types[self._format.lower()], types.get(_KEY_FORMAT)
        # RFC 2543 put a call on hold by giving no address.
        self._direction = "inactive" if theirs.address in ("0.0.0.0", "::") else theirs.direction

    def encode(self, frames: Samples) -> Sequence[bytes]:
        if self._g722:  # It has state, so each call encodes its own.
            return [row.tobytes() for row in frames]
        encode = g711.encode_ulaw if self._codec == "g711-ulaw" else g711.encode_alaw
        return [row.tobytes() for row in encode(frames)]

    def opening(self) -> Sequence[bytes]:
        return ()

    def audio(self, payload: bytes) -> Sequence[bytes]:
        self._timestamp = (self._timestamp + _FRAME_TICKS) & 0xFFFFFFFF
        if self._direction in ("sendonly", "inactive"):
            self._marker = MARKER
            return ()
        if self._g722:
            payload = self._g722.encode(np.frombuffer(payload, np.int16))
        packets = [self._packet(self._marker | self._audio_type, self._timestamp, payload)]
        self._marker = 0
        return packets + self._next_of_key() if self._keys else packets

    def key(self, key: str) -> Sequence[bytes]:
        if self._key_type is None:
            return ()
        self._keys.append(self._key_packets(_KEYS.index(key.upper()), self._key_type))
        return self._next_of_key() if len(self._keys) == 1 else ()

    def receive(self, message: bytes, at_ms: float, *, is_text: bool) -> Sequence[FromAgent]:
        if self._srtp and not shares_the_port(message):
            if (plain := self._srtp.unprotect(message)) is None:
                return [_WRONG_KEY] if self._srtp.failures >= _WRONG_KEY_PACKETS else ()
            message = plain
        try:
            packet = parse_packet(message, at_ms)
        except ValueError as error:
            return [Malformed(f"the agent sent a bad RTP packet: {error}")]
        return self._play(self._sequencer.add(packet)) if packet else ()

    def tick(self, at_ms: float) -> Sequence[FromAgent]:
        if self._key_type is None and self._presses:
            fix = "turn on RFC 4733 (RFC 2833) keys at the agent, or exclude scenarios that press one"
            return [
                Refused(f"the scenario presses a key, and the agent takes no telephone-event. Fix: {fix}")
            ]
        if self._direction == "sendrecv":
            self._was_two_way, self._held_ms = True, 0
        else:
            self._held_ms += FRAME_MS
            if self._held_ms >= LONGEST_HOLD_MS:
                return [self._held()]
        events = self._play(self._sequencer.overdue(at_ms)) if self._sequencer.waiting else []
        if not self._began:
            self._began = True
            events.append(Signalled(0, "caller", RTP_BEGAN, {"codec": self._codec}))
        if hole := self._playout.take_hole(at_ms):
            length = {"length-ms": f"{hole.end_ms - hole.start_ms:.0f}"}
            events.append(Signalled(hole.start_ms - self._lag_ms, "agent", RTP_HOLE, length))
        return events

    def ended(self, at_ms: float) -> Refused | None:
        if self._srtp and self._srtp.failures and not self._heard:
            return _WRONG_KEY
        if self._heard or at_ms < _ONE_WAY_MS:
            return None
        if self._strange_type >= 0:
            cause = f"the agent sent RTP of payload type {self._strange_type}, and none of {self._codec}"
            return Refused(f"one-way audio: {cause}. Fix: set options.codec to what the agent sends")
        fix = "let UDP through to it; behind NAT, set TALKOVER_SIP_ADDRESS and TALKOVER_SIP_PORTS"
        return Refused(f"one-way audio: no RTP came to {self.local} in {at_ms / 1000:.0f} s. Fix: {fix}")

    def _held(self) -> FromAgent:
        if self._was_two_way:
            return Ended("it put the call on hold")
        fix = "have it answer with a=sendrecv and an address of its own"
        return Refused(f"one-way audio: the agent's SDP makes the stream {self._direction}. Fix: {fix}")

    def _play(self, packets: Iterable[Packet]) -> list[FromAgent]:
        events: list[FromAgent] = []
        for packet in packets:
            kind, payload = packet.payload_type, packet.payload
            self._follows_loss |= packet.sequence != self._their_next
            self._their_next = (packet.sequence + 1) & 0xFFFF
            if payload and kind in (self._audio_type, self._offered_type):
                self._heard, samples = True, self._decode(payload)
                # Each of the three codecs has one byte for each tick.
                length_ms = len(payload) / TICKS_PER_MS
                at_ms = self._playout.place(packet, samples, length_ms, follows_loss=self._follows_loss)
                self._follows_loss = False
                events.append(Audio(samples, at_ms - self._lag_ms))
            elif kind == 13:  # Comfort noise stands for silence.
                self._heard = True
            elif payload and kind not in (self._key_type, _KEY_TYPE):
                self._strange_type = kind
        return events

    def _section(self, port: int, direction: str) -> Media:
        formats, attributes = [str(self._audio_type)], [("rtpmap", f"{self._audio_type} {self._format}")]
        if self._key_type is not None:
            formats.append(str(self._key_type))
            attributes += ("rtpmap", f"{self._key_type} {_KEY_FORMAT}"), ("fmtp", f"{self._key_type} 0-15")
        attributes += ("ptime", str(FRAME_MS)), (direction, ""), *self.audio_attributes
        if self._srtp:
            return Media("audio", port, "RTP/SAVP", tuple(formats), (*attributes, self._srtp.attribute))
        return Media("audio", port, "RTP/AVP", tuple(formats), tuple(attributes))

    def _packet(self, kind: int, timestamp: int, payload: bytes) -> bytes:
        self._sequence = (self._sequence + 1) & 0xFFFF
        packet = HEADER.pack(VERSION_2, kind, self._sequence, timestamp, self._ssrc) + payload
        return Binary(self._srtp.protect(packet) if self._srtp else packet)

    def _key_packets(self, event: int, key_type: int) -> Iterator[bytes]:
        """One a frame. All bear the time of the first, and the last goes three times."""
        timestamp, last = self._timestamp, KEY_MS // FRAME_MS
        for frames in (*range(1, last + 1), last, last):
            volume = _KEY_VOLUME | (_KEY_ENDED if frames == last else 0)
            payload = _KEY_EVENT.pack(event, volume, frames * _FRAME_TICKS)
            yield self._packet(key_type | (MARKER if frames == 1 else 0), timestamp, payload)

    def _next_of_key(self) -> list[bytes]:
        while self._keys:
            if packet := next(self._keys[0], None):
                return [packet]
            self._keys.popleft()
        return []


def _g711_decoder(codec: str) -> Callable[[bytes], Samples]:
    decode = g711.decode_ulaw if codec == "g711-ulaw" else g711.decode_alaw
    return lambda payload: decode(np.frombuffer(payload, np.uint8))
