"""What the conformance suite needs to know of a protocol. The defaults suit one on a WebSocket."""

from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import ClassVar
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.support.sockets import Served, serving


class Wire:
    protocol: str
    dialect_class: type
    session_class: type
    stopwatch_class: type
    """Takes the arguments of `Stopwatch`, and has its `stops_ms`."""
    path = "/ws"
    """Where the reference agent serves it."""
    options: ClassVar[dict] = {}
    takes_parameters = True
    """If not, the reference agent's settings go in the URL's query."""
    shows = frozenset({"keys", "clear", "hotword", "words"})
    """keys: the caller can press one. clear: we hold a buffer, which the agent flushes. hotword: the agent
    may listen for one. words: its transcripts reach us, in-band or from `take_trace`."""
    own_kinds: ClassVar[dict[str, str]] = {}
    """By fault, where the protocol's messages show more."""
    is_websocket = True
    is_variant = False
    """Another codec or rate of a protocol, which is held to fewer of the tests."""
    garbage = ("{", b"\xff\xff\xff")
    """Messages that each break the protocol."""

    @property
    def name(self):
        return self.protocol

    def route(self, origin="ws://agent", **settings):
        """As a matrix has it. `settings` are the reference agent's, as text that may hold placeholders."""
        route = {"protocol": self.protocol, "url": origin + self.path, "options": self.options}
        if self.takes_parameters:
            return route | {"parameters": settings}
        return route | {"url": f"{route['url']}?{urlencode(settings, safe='{}')}"}

    def reference(self, setup, resources):
        """The dialect and the reference agent, joined in memory as `virtual.place` takes them."""
        query = dict(parse_qsl(urlsplit(setup.route.url).query))
        return self.dialect_class(setup), self.session_class(resources, None, query)

    def stopwatch(self, setup, **times):
        """The dialect and an agent with known times, in memory."""
        return self.dialect_class(setup), self.stopwatch_class(**times)

    @contextmanager
    def live_stopwatch(self, **times):
        """The route to an agent with known times on a real socket."""
        with serving(Served(lambda: self.stopwatch_class(**times))) as url:
            yield self.route(url.removesuffix("/ws"))


def all_wires():
    """Each other module here lists its own in `WIRES`."""
    names = sorted(path.stem for path in Path(__file__).parent.glob("*.py") if path.stem != "base")
    return [wire for name in names for wire in import_module(f"{__package__}.{name}").WIRES]
