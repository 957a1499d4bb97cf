"""Places calls on virtual time, against an agent in memory."""

import numpy as np

from orchestrator.spec import AgentSettings, Route
from presets.model import FRAME_MS
from presets.path import Speech, Stems
from scenarios.timeline.profile import Profile
from workers.engine.call import Call
from workers.engine.switchboard import Switchboard
from workers.protocols.base import Binary, Setup
from workers.protocols.carriers import Twilio

RATE_HZ = 8000
LINE_DBFS = -20
INTERPRET_MS = 400
# Told that the greeting stands for a reply, the caller cuts into that, so a test's times are simple.
USE_GREETING = Profile(greeting_ms=6000)


def plain_stems(script, rate_hz=RATE_HZ, **path):
    """Each line is a tone whose first sample is loud, 60 ms a letter.

    A step's sound is the first of its list and lasts 300 ms. A bystander is 18 dB down.
    """
    asides = {}
    for index, step in enumerate(script.steps):
        if sounds := getattr(step, "sound", ()):
            asides[index] = sounds[0], _tone(300, LINE_DBFS, rate_hz)
        elif text := getattr(step, "bystander", None):
            asides[index] = text, _tone(len(text) * 60, LINE_DBFS - 18, rate_hz)
    lines = {text: _tone(len(text) * 60, LINE_DBFS, rate_hz) for text in script.lines}
    return Stems(rate_hz, lines, asides=asides, **path)


def _tone(length_ms, level_dbfs, rate_hz):
    length = length_ms * rate_hz // 1000
    tone = np.cos(np.arange(length) * 2 * np.pi * 310 / rate_hz) * 2**0.5 * 10 ** (level_dbfs / 20)
    return Speech(tone.astype(np.float32), length)


def setup(script, settings=None, **route):
    usual = {
        "name": "r",
        "protocol": "twilio",
        "wire_codec": "g711-ulaw",
        "rate_hz": RATE_HZ,
        "url": "ws://a",
    }
    return Setup("test", Route(**usual | route), settings or AgentSettings(), script)


def place(
    agent, script, rules, stems=None, parameters=None, stalls=(), *, dialect=None, profile=USE_GREETING
):
    """`agent.receive(message)` returns its answers, each a message or (delay_ms, message).

    A message is `str` for text and `bytes` for binary. The agent may also have `opening()`, and
    `tick(now_ms)` if it has a clock of its own; both return answers. `stalls` maps a tick's time to how late
    the worker is with it. With no `dialect`, the call is Twilio's and carries `parameters`.
    """
    return converse(
        agent, script, rules, stems, parameters, stalls, dialect=dialect, profile=profile
    ).recording()


def converse(
    agent,
    script,
    rules,
    stems=None,
    parameters=None,
    stalls=(),
    *,
    dialect=None,
    profile=USE_GREETING,
    interpret=None,
):
    """As `place`, but gives the `Call` that has ended. `interpret` is what a caller at a door asks."""
    dialect = dialect or Twilio(setup(script, parameters=parameters or {}))
    rate_hz, stalls = dialect.setup.route.rate_hz, dict(stalls)
    call = Call(dialect, script, rules, stems or plain_stems(script, rate_hz), profile)
    board = Switchboard(rate_hz)
    board.add(call)
    timers, now_ms, understood = [], 0, {}

    def expect(answers, at_ms):
        for answer in answers:
            delay_ms, answer = answer if isinstance(answer, tuple) else (0, answer)
            timers.append((at_ms + delay_ms, answer))
        timers.sort(key=lambda timer: timer[0])

    def send(messages, at_ms):
        for message in messages:
            expect(agent.receive(bytes(message) if type(message) is Binary else message.decode()), at_ms)

    if hasattr(agent, "opening"):
        expect(agent.opening(), 0)
    while not call.ending:
        send(call.due(now_ms + stalls.get(now_ms, 0)), now_ms)
        if hasattr(agent, "tick"):
            expect(agent.tick(now_ms), now_ms)
        board.prepare()
        if call.overheard:
            understood[now_ms + INTERPRET_MS], call.overheard = interpret(call.overheard), None
        call.understood = understood.pop(now_ms, call.understood)
        now_ms += FRAME_MS
        while timers and timers[0][0] < now_ms:
            at_ms, message = timers.pop(0)
            is_text = isinstance(message, str)
            send(call.receive(message.encode() if is_text else message, at_ms, is_text=is_text), at_ms)
        if agent.closed:
            call.hang_up(now_ms, "agent", agent.closed)
    board.remove(call)
    return call
