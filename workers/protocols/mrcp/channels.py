"""A session's control channels: numbers the requests, and keeps the protocol trace."""

from collections.abc import Mapping
from dataclasses import dataclass

from scenarios.recording import Signalled
from scenarios.trace import TraceEvent
from workers.protocols.base import FromAgent, Reply, Traced
from workers.protocols.mrcp.messages import Message, request

SYNTHESIZER, RECOGNIZER = "speechsynth", "speechrecog"
_UNTRACED = ("channel-identifier", "content-length", "vendor-specific-parameters")
_TRACED_HEADERS, _TRACED_CHARS = 16, 200


@dataclass(frozen=True)
class Sent:
    resource: str
    method: str
    at_ms: float


class Channels:
    def __init__(self, identifiers: Mapping[str, str]) -> None:
        """`identifiers` are from the SDP answer, by resource."""
        self.now_ms = 0.0
        self.sent: dict[int, Sent] = {}
        self.unanswered: dict[int, Sent] = {}
        self._identifiers = identifiers
        self._events: list[FromAgent] = []

    def send(self, resource: str, method: str, headers: Mapping[str, str], body: bytes = b"") -> int:
        # One sequence serves all of a session's resources.
        id_ = len(self.sent) + 1
        self.sent[id_] = self.unanswered[id_] = Sent(resource, method, self.now_ms)
        message = request(method, id_, {"Channel-Identifier": self._identifiers[resource], **headers}, body)
        fields = _traced(headers) | {"request-id": str(id_)}
        self._events += Reply(message), Signalled(self.now_ms, "caller", method, fields)
        return id_

    def received(self, message: Message) -> Sent | None:
        """The request that the message is about, unless we made none such on its channel."""
        fields = _traced(message.headers) | {"request-id": str(message.request_id)}
        name = message.event or f"{message.status} {message.state}"
        self._events.append(Signalled(self.now_ms, "agent", name, fields))
        sent = self.sent.get(message.request_id)
        if (
            not sent
            or message.headers["channel-identifier"].lower() != self._identifiers[sent.resource].lower()
        ):
            return None
        self.unanswered.pop(message.request_id, None)
        return sent

    def is_busy(self, resource: str) -> bool:
        return any(sent.resource == resource for sent in self.unanswered.values())

    def trace(self, event: TraceEvent) -> None:
        self._events.append(Traced(event))

    def take(self) -> list[FromAgent]:
        events, self._events = self._events, []
        return events


def _traced(headers: Mapping[str, str]) -> dict[str, str]:
    kept = [(name.lower(), value) for name, value in headers.items() if name.lower() not in _UNTRACED]
    return {name[:_TRACED_CHARS]: value[:_TRACED_CHARS] for name, value in kept[:_TRACED_HEADERS]}
