"""Media streams over WebSocket, as telephone carriers send them."""

from orchestrator.plan.protocols.base import AnyProtocol, Options, Protocol


class Twilio(Protocol[Options]):
    options = Options
    max_parameter_chars = 499


PROTOCOLS: dict[str, AnyProtocol] = {"twilio": Twilio()}
