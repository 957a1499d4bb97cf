"""SIP agents on loopback, and calls to them through the real exchange."""

import asyncio
import socket
import struct
import threading
import time
from contextlib import AsyncExitStack, contextmanager

import numpy as np

from orchestrator.spec import Route
from presets.g711 import decode_ulaw
from reference_agent.sip.server import serving_sip
from scenarios.scoring import score
from scenarios.script.model import CONTROL, Limits, Rules
from tests.support.scripts import DIALOGUE, PERSONA, script_of
from tests.support.stopwatch import PER_MS, Stopwatch
from tests.support.virtual import place, plain_stems, setup
from workers.protocols.sip.media import Rtp
from workers.realtime.exchange import Exchange
from workers.realtime.messages import Connected, Dial, Drop

RULES = Rules(Limits(lateness_ms=1000, max_call_s=20))
CUT_IN = [{"do": "cut-in", "say": "Wait please", "prompt": "greeting", "at": {"into_ms": 500}}]


def rtp(sequence, timestamp, payload, *, kind=0, ssrc=7):
    return struct.pack("!BBHII", 0x80, kind, sequence % 2**16, timestamp % 2**32, ssrc) + payload


class RtpStopwatch(Stopwatch):
    """Sends each frame as it becomes due, and nothing in silence. Its counters wrap within a second."""

    def __post_init__(self):
        super().__post_init__()
        self.clears, self.ahead_ms, self._unsent = False, 20, self.greeting
        self._sequence, self._key = -20, None

    def receive(self, packet):
        if packet[1] & 0x7F == 0:
            return self.hear(decode_ulaw(np.frombuffer(packet[12:], np.uint8)))
        is_new, self._key = packet[4:8] != self._key, packet[4:8]
        return self.press() if is_new else []

    def audio_message(self, ulaw):
        self._sequence += 1
        return rtp(self._sequence, round(self._sent_until_ms * PER_MS) - len(ulaw) - 4000, ulaw)


def stop_ms_of(recording, script):
    """With no `clear`, it takes a control call to show that the agent was cut short."""
    control = CONTROL.script(PERSONA, DIALOGUE, None)
    heard = place(RtpStopwatch(), control, RULES, dialect=Rtp(setup(control, protocol="sip")))
    return score(recording, script, RULES, [heard]).stop_ms


class Answering:
    """Puts an in-memory agent behind the reference agent's signalling. It sends from a port of its own."""

    trace_url = None

    def __init__(self, agent, offer):
        self.agent, self.offer, self.closed = agent, offer, None
        self.packets, self.arrivals_s = [], []
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 0))

    def receive(self, packet):
        if packet and not self.closed:
            self.packets.append(packet)
            self.arrivals_s.append(time.monotonic())
            for answer in self.agent.receive(packet):
                self._socket.sendto(answer, self.offer.address)
            self.closed = self.agent.closed

    def tick(self):
        return []

    def close(self, reason):
        self.closed = self.closed or reason
        self._socket.close()


@contextmanager
def sip_agent(make_callee):
    """Gives the URL of a server that runs in a thread."""
    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield asyncio.run_coroutine_threadsafe(
            stack.enter_async_context(serving_sip(make_callee)), loop
        ).result()
    finally:
        asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def order(
    url,
    *,
    steps=CUT_IN,
    greets=True,
    guarded=False,
    parameters=None,
    max_call_s=None,
    audible_dbfs=None,
    **options,
):
    script = script_of("interrupt", steps=steps).model_copy(update={"greets": greets})
    codec = options.get("codec", "g711-ulaw")
    rate_hz = 16000 if codec == "g722" else 8000
    wire = {"protocol": "sip", "wire_codec": codec, "rate_hz": rate_hz}
    route = Route(name="r", url=url, parameters=parameters or {}, options=options, **wire)
    rules = Rules(RULES.limits.model_copy(update={"max_call_s": max_call_s})) if max_call_s else RULES
    rules = Rules(rules.limits.model_copy(update={"audible_dbfs": audible_dbfs}))
    stems = plain_stems(script, rate_hz)
    return {"route": route, "script": script, "rules": rules, "stems": stems, "guarded": guarded}


async def place_all(orders, drop_after_s=None):
    """Places the calls at once, and gives the last report of each, by name."""
    reports = asyncio.Queue()
    exchange, results = Exchange(reports.put_nowait), {}
    clock = asyncio.create_task(exchange.keep_time())
    for name, fields in orders.items():
        exchange.obey(Dial(name, until_s=time.monotonic() + 60, **fields))
    for name, after_s in (drop_after_s or {}).items():
        asyncio.get_running_loop().call_later(after_s, exchange.obey, Drop(frozenset({name})))
    while len(results) < len(orders):
        if not isinstance(report := await reports.get(), Connected):
            results[report.id] = report
    clock.cancel()
    return results
