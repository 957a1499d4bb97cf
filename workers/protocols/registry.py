"""Which dialect speaks which of the protocols that planning accepts."""

from collections.abc import Callable, Mapping

from workers.protocols.base import Dialect
from workers.protocols.twilio import Twilio

DIALECTS: dict[str, Callable[[str, Mapping[str, str]], Dialect]] = {"twilio": Twilio}
