"""How a call is connected, for each of the audio protocols that planning accepts."""

import asyncio
import gc
import sys
from collections.abc import Iterator
from importlib import import_module
from pkgutil import iter_modules

from workers import protocols
from workers.realtime.connections import mrcp, sip
from workers.realtime.connections.base import Connect, Receiver, Surroundings
from workers.realtime.connections.carriers import CARRIERS
from workers.realtime.connections.hosted import HOSTED
from workers.realtime.connections.websocket import speaking
from workers.realtime.messages import Dial


def _over_websocket() -> Iterator[tuple[str, Connect]]:
    """A protocol that needs only a WebSocket to its route's URL says so in its own module."""
    for module in iter_modules(protocols.__path__, f"{protocols.__name__}."):
        for name, dialect in getattr(import_module(module.name), "OVER_WEBSOCKET", {}).items():
            yield name, speaking(dialect)


def _when_needed(name: str) -> Connect:
    """WebRTC's libraries are slow to load, so only a process that needs them does, and beside its clock."""
    module = f"{__package__}.{name}"

    async def connect(dial: Dial, receiver: Receiver, surroundings: Surroundings) -> None:
        is_first = module not in sys.modules
        loaded = await asyncio.to_thread(import_module, module)
        if is_first:
            gc.freeze()  # As at the process's start.
        await loaded.connect(dial, receiver, surroundings)

    return connect


CONNECT: dict[str, Connect] = {
    **CARRIERS,
    **HOSTED,
    **dict(_over_websocket()),
    "sip": sip.connect,
    "mrcp": mrcp.connect,
    "webrtc": _when_needed("webrtc"),
    "livekit": _when_needed("livekit"),
}
