"""What the agent's end of every protocol has in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import orjson

from reference_agent.core import Agent
from reference_agent.resources import Resources
from reference_agent.settings import CallSettings, SettingsError
from reference_agent.trace import Event

NORMAL_CLOSURE = 1000
POLICY_VIOLATION = 1008

Message = str | bytes
"""Text, or a binary frame."""


class BadMessage(Exception):
    """Ends the call, with this as the reason."""


class Session(ABC):
    """One call. Once `closed` holds a reason, close the socket with it and with `close_code`."""

    def __init__(
        self,
        resources: Resources,
        defaults: CallSettings | None = None,
        query: Mapping[str, str] | None = None,
    ) -> None:
        self.closed: str | None = None
        self.close_code = NORMAL_CLOSURE
        self.trace_url: str | None = None
        self._resources = resources
        self._defaults = defaults or CallSettings()
        self._query = dict(query or {})
        self._agent: Agent | None = None

    def opening(self) -> list[Message]:
        """What to send before the caller has sent anything."""
        return []

    def receive(self, message: Message) -> list[Message]:
        """Take one message from the caller, and give those to send back at once."""
        if self.closed:
            return []
        try:
            replies = self._answer(message)
        except (BadMessage, SettingsError) as error:
            self.close(str(error), POLICY_VIOLATION)
            return []
        if self._agent and self._agent.hung_up:
            self.close("the agent hung up")
        return replies

    def take_trace(self) -> list[Event]:
        """The agent's events since it was last asked, to post to `trace_url`."""
        return self._agent.take_trace() if self._agent else []

    def close(self, reason: str, code: int = NORMAL_CLOSURE) -> None:
        """End the call and free what it holds. The first reason stands."""
        if not self.closed:
            self.closed, self.close_code = reason, code
        if self._agent:
            self._agent.hang_up()

    @abstractmethod
    def _answer(self, message: Message) -> list[Message]:
        """Raises BadMessage or SettingsError."""

    def _start(self, parameters: Mapping[str, object], call_id: str) -> Agent:
        """The call's parameters lie over the URL's query, and that over the defaults."""
        settings = self._defaults.overridden_by(self._query).overridden_by(parameters)
        self._agent = Agent(self._resources, settings, call_id=call_id)
        self.trace_url = settings.trace_url
        return self._agent


def parse_json(message: Message) -> object:
    try:
        return orjson.loads(message)
    except orjson.JSONDecodeError as error:
        raise BadMessage("a message is not JSON") from error
