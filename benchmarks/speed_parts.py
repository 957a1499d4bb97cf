"""Times the parts of a call process from inside it. `speed` has the process import this as it starts."""

import atexit
import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from time import process_time, thread_time
from typing import Any

from presets.bank import PathBank
from workers.engine.ear import Ear
from workers.engine.switchboard import Switchboard
from workers.realtime.exchange import Exchange, Group
from workers.realtime.messages import Dial

PARTS = {
    "Sending frames": (Group, "tick"),
    "Echo, noise and codec": (PathBank, "process"),
    "Telling speech from other sounds": (Ear, "classify"),
    "The caller's decisions, recording and encoding": (Switchboard, "prepare"),
}
REST = "Reading the agent's messages, the event loop, and starting and ending calls"


def watch(file: Path) -> None:
    """At exit, writes each part's share of the CPU time after the control calls. No part holds another's."""
    spent_s: Counter[str] = Counter()
    began_s: list[float] = []

    def timed(part: str, method: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: object) -> Any:
            before_s = thread_time() - spent_s.total()
            result = method(*arguments)
            spent_s[part] += thread_time() - spent_s.total() - before_s
            return result

        return run

    def begin(exchange: Exchange, order: Any) -> None:
        if isinstance(order, Dial) and order.profile:
            began_s.append(process_time())
            Exchange.obey = obey
            for part, (owner, name) in PARTS.items():
                setattr(owner, name, timed(part, getattr(owner, name)))
        obey(exchange, order)

    def write() -> None:
        whole_s = process_time() - began_s[0]
        spent_s[REST] = whole_s - spent_s.total()
        file.write_text(json.dumps({part: each_s / whole_s for part, each_s in spent_s.most_common()}))

    obey, Exchange.obey = Exchange.obey, begin
    atexit.register(write)
