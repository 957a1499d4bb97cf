"""Places calls on virtual time, against an agent in memory."""

import numpy as np

from presets.model import FRAME_MS
from presets.path import Speech, Stems
from workers.engine.call import Call
from workers.engine.switchboard import Switchboard
from workers.protocols.twilio import Twilio

RATE_HZ = 8000
LINE_DBFS = -20


def plain_stems(script, **path):
    """Each line is a tone whose first sample is loud, 60 ms a letter."""
    lines = {}
    for text in script.lines:
        length = len(text) * 60 * RATE_HZ // 1000
        tone = np.cos(np.arange(length) * 2 * np.pi * 310 / RATE_HZ) * 2**0.5 * 10 ** (LINE_DBFS / 20)
        lines[text] = Speech(tone.astype(np.float32), length)
    return Stems(RATE_HZ, lines, **path)


def place(agent, script, rules, stems=None, parameters=None, stalls=()):
    """`agent.receive(message)` returns its answers, each a message or (delay_ms, message).

    `stalls` maps a tick's time to how late the worker is with it.
    """
    call = Call(Twilio("test", parameters or {}), script, rules, stems or plain_stems(script))
    board = Switchboard(RATE_HZ)
    board.add(call)
    timers, now_ms = [], 0

    def send(messages, at_ms):
        for message in messages:
            for answer in agent.receive(message.decode()):
                delay_ms, answer = answer if isinstance(answer, tuple) else (0, answer)
                timers.append((at_ms + delay_ms, answer))
        timers.sort(key=lambda timer: timer[0])

    while not call.ending:
        send(call.due(now_ms + dict(stalls).get(now_ms, 0)), now_ms)
        board.prepare()
        now_ms += FRAME_MS
        while timers and timers[0][0] < now_ms:
            at_ms, message = timers.pop(0)
            send(call.receive(message.encode(), at_ms), at_ms)
        if agent.closed:
            call.hang_up(now_ms, "agent", agent.closed)
    board.remove(call)
    return call.recording()
