"""How a call is connected, for each of the audio protocols that planning accepts."""

from collections.abc import Iterator
from importlib import import_module
from pkgutil import iter_modules

from workers import protocols
from workers.realtime.connections import mrcp, sip
from workers.realtime.connections.base import Connect
from workers.realtime.connections.carriers import CARRIERS
from workers.realtime.connections.websocket import speaking


def _over_websocket() -> Iterator[tuple[str, Connect]]:
    """A protocol that needs only a WebSocket to its route's URL says so in its own module."""
    for module in iter_modules(protocols.__path__, f"{protocols.__name__}."):
        for name, dialect in getattr(import_module(module.name), "OVER_WEBSOCKET", {}).items():
            yield name, speaking(dialect)


CONNECT: dict[str, Connect] = {
    **CARRIERS,
    **dict(_over_websocket()),
    "sip": sip.connect,
    "mrcp": mrcp.connect,
}
