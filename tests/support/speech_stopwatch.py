"""A speech server whose every time is known by construction. Its time is the audio that it has heard."""

import asyncio
import socket
from contextlib import closing, suppress
from dataclasses import dataclass, field

import numpy as np

from presets.g711 import decode_ulaw
from reference_agent.speech.wire import length_of, read_request
from tests.support.sip import rtp
from tests.support.stopwatch import PER_MS, utterance
from tests.support.virtual import converse, setup
from workers.protocols.mrcp.platform import Mrcp

CHANNELS = {"speechsynth": "A1@speechsynth", "speechrecog": "A1@speechrecog"}
RESULT = '<result><interpretation><input mode="speech">%s</input></interpretation></result>'


@dataclass
class SpeechStopwatch:
    greeting: bytes = field(default_factory=lambda: utterance((6000,)))
    replies: tuple[bytes, ...] = field(default_factory=lambda: (utterance((6000,), seed=1),))
    detect_ms: float | None = 60
    """From the caller's first loud sample to START-OF-INPUT, or from its last to a hotword's result."""
    stop_ms: float | None = 300
    """From the same to the end of the audio, if BARGE-IN-OCCURRED has come by then. None plays on."""
    queue_after_ms: int | None = None
    """The queue survives, and goes on this long after the stop."""
    kills_any: bool = False
    endpointing_ms: int = 700
    words: str = ""
    statuses: dict = field(default_factory=dict)
    """Of methods that fail. None is no answer."""
    ahead_ms: int = 20
    closed: str | None = None

    def __post_init__(self):
        self.now_ms, self.requests, self.messages = 0, [], []
        self._outbox, self._queue, self._clips = [], [], [self.greeting]
        self._recognition = self._first_ms = self._last_ms = self._stop_at_ms = self._key = None
        self._told, self._sequence, self._quiet_until_ms = False, 0, 0

    def receive(self, message):
        if isinstance(message, str):
            self.messages.append(message.encode())
            self.requests.append(request := read_request(message.encode(), self._send))
            self._handle(request)
        elif message[1] & 0x7F == 0:
            self._hear(decode_ulaw(np.frombuffer(message[12:], np.uint8)))
            self._speak()
        elif message[4:8] != self._key:
            self._key, self._first_ms, self._last_ms = message[4:8], self.now_ms, self.now_ms
        answers, self._outbox = self._outbox, []
        return answers

    def _send(self, data):
        self._outbox.append(data.decode())

    def _handle(self, request):
        if request.method in self.statuses:
            if status := self.statuses[request.method]:
                request.respond(status)
        elif request.method == "SPEAK":
            request.respond(state="PENDING" if self._queue else "IN-PROGRESS")
            self._queue.append([request, self._clips.pop() if self._clips else self.replies[0]])
        elif request.method == "RECOGNIZE":
            self._recognition, self._first_ms, self._told = request, None, False
            request.respond(state="IN-PROGRESS")
        elif request.method == "BARGE-IN-OCCURRED" and self._may_kill():
            killed = self._queue if self.queue_after_ms is None else self._queue[:1]
            request.respond(headers={"Active-Request-Id-List": ", ".join(str(each.id) for each, _ in killed)})
            self._queue[: len(killed)] = [[None, killed[0][1]]]
            self._stop_at_ms = self._anchor_ms + self.stop_ms
        else:
            self._recognition = None if request.method == "STOP" else self._recognition
            request.respond()

    def _may_kill(self):
        speak = self._queue[0][0] if self._queue and self.stop_ms is not None else None
        return speak and (self.kills_any or speak.header("Kill-On-Barge-In") == "true")

    def _hear(self, frame):
        if len(loud := np.flatnonzero(np.abs(frame.astype(np.int32)) > 500)):
            self._first_ms = self._first_ms or self.now_ms + loud[0] / PER_MS
            self._last_ms = self.now_ms + (loud[-1] + 1) / PER_MS
        self.now_ms += len(frame) // PER_MS
        if not self._recognition or self._first_ms is None or self.detect_ms is None:
            return
        is_hotword = self._recognition.header("Recognition-Mode") == "hotword"
        self._anchor_ms = self._last_ms if is_hotword else self._first_ms
        if self.now_ms < self._anchor_ms + self.detect_ms:
            return
        if not is_hotword and not self._told:
            self._told = True
            self._recognition.event("START-OF-INPUT", "IN-PROGRESS", {"Proxy-Sync-Id": "sync-7"})
        if is_hotword or self.now_ms >= self._last_ms + self.endpointing_ms:
            body = (RESULT % self.words).encode() if self.words else b""
            headers = {"Completion-Cause": "000 success"}
            self._recognition.event("RECOGNITION-COMPLETE", "COMPLETE", headers, body)
            self._recognition = None

    def _speak(self):
        if not self._queue or self.now_ms < self._quiet_until_ms:
            return
        request, ulaw = self._queue[0]
        if self._stop_at_ms is not None:
            ulaw = ulaw[: max(0, round((self._stop_at_ms - self.now_ms) * PER_MS))]
        chunk, self._queue[0][1] = ulaw[: 20 * PER_MS], ulaw[20 * PER_MS :]
        if chunk:
            self._sequence += 1
            self._outbox.append(rtp(self._sequence, self.now_ms * PER_MS, chunk.ljust(20 * PER_MS, b"\xff")))
        if not self._queue[0][1]:
            del self._queue[0]
            if request:
                request.event("SPEAK-COMPLETE", "COMPLETE", {"Completion-Cause": "000 normal"})
            else:
                self._stop_at_ms, self._quiet_until_ms = None, self.now_ms + (self.queue_after_ms or 0)


def call_to(script, rules, settings=None, *, route=None, **times):
    """The call that has ended, on virtual time, and the server."""
    dialect, server = Mrcp(setup(script, settings, protocol="mrcp", **route or {})), SpeechStopwatch(**times)
    dialect.use_channels(CHANNELS)
    return converse(server, script, rules, dialect=dialect), server


class OnSockets:
    """Puts a server behind the reference agent's SIP end, with a control port of its own.

    `edit` changes the answer's lines for a resource, and `spoil` what goes out on the control connections.
    """

    trace_url = None

    def __init__(self, server, offer, *, edit=lambda lines: lines, spoil=lambda data: data):
        self.server, self.offer, self.closed, self.connections = server, offer, None, 0
        self._edit, self._spoil, self._writers = edit, spoil, {}
        self._udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._tcp = socket.create_server(("127.0.0.1", 0))
        self._serving = asyncio.ensure_future(asyncio.start_server(self._converse, sock=self._tcp))

    def answer(self, section):
        asked = section.attributes
        line = f"m=application {self._tcp.getsockname()[1]} TCP/MRCPv2 1"
        return self._edit(
            [line, f"a=connection:{asked['connection']}", f"a=channel:{CHANNELS[asked['resource']]}"]
        )

    def receive(self, message):
        for answer in self.server.receive(message) if message and not self.closed else ():
            if isinstance(answer, bytes):
                self._udp.sendto(answer, self.offer.address)
            elif not (writer := self._writers["@speechsynth" in answer]).is_closing():
                if data := self._spoil(answer.encode()):
                    writer.write(data)
                else:
                    writer.close()

    def tick(self):
        return []

    def close(self, reason):
        self.closed = self.closed or reason
        self._udp.close()
        self._serving.add_done_callback(lambda serving: serving.result().close())

    async def _converse(self, reader, writer):
        self.connections += 1
        with closing(writer), suppress(OSError, EOFError):
            while first := await reader.readline():
                request = (first + await reader.readexactly(length_of(first) - len(first))).decode()
                self._writers["@speechsynth" in request] = writer
                self.receive(request)
