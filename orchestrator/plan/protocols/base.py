"""What planning needs to know of a protocol. Every check raises InputError."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict

from orchestrator.plan.addresses import check_url, is_this_host
from orchestrator.problems import refusal
from orchestrator.spec import Route
from scenarios.script.model import Scenario


class Options(BaseModel):
    """A route's `options`. Text may still hold `{secret.NAME}` or `{call_id}` when it is validated."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


@dataclass(frozen=True)
class Wire:
    codec: str
    rate_hz: int
    """Of the call engine and the recording: 8,000 or 16,000."""


@dataclass(frozen=True)
class Port:
    host: str
    number: int
    udp: bool = False

    def __str__(self) -> str:
        return f"{'UDP' if self.udp else 'TCP'} port {self.number} of {self.host}"


OwnOptions = TypeVar("OwnOptions", bound=Options)


class Protocol(Generic[OwnOptions]):
    options: type[OwnOptions]
    schemes: ClassVar[tuple[str, ...]] = ("ws", "wss")
    secret_options: ClassVar[frozenset[str]] = frozenset()
    """Options that must be written as `{secret.NAME}`, since a matrix is stored."""
    native_settings: ClassVar[frozenset[str]] = frozenset()
    """Axes that the protocol sends by itself, with no placeholder."""
    max_parameter_chars: ClassVar[int] = 10_000
    """Of a parameter's name and value together."""
    loses_packets: ClassVar[bool] = False
    """Whether a preset's loss is made by not sending packets."""
    listens: ClassVar[bool] = False
    """Whether the agent connects to the call process. A service has many, so only a local run can."""

    def wire(self, options: OwnOptions) -> Wire:
        return Wire("g711-ulaw", 8000)

    def agree(self, url: str, options: OwnOptions) -> tuple[str, OwnOptions]:
        """Where both can say the same thing, completes one from the other. `check_route` finds a conflict."""
        return url, options

    def check_url(self, url: str, field: str) -> None:
        check_url(url, self.schemes, field)

    def check_parameter(self, chars: int, field: str) -> None:
        if chars > self.max_parameter_chars:
            cause = (
                f"name and value come to {chars} characters; the protocol takes {self.max_parameter_chars}"
            )
            raise refusal(field, cause, "shorten it, or split it over several parameters")

    def check_route(self, route: Route, options: OwnOptions, field: str) -> None:
        """Sees each variant of a route when planning, and again with its secrets when dialling."""

    def check_settings(self, options: OwnOptions, settings: Mapping[str, object], field: str) -> None:
        """Sees each combination of the `native_settings` that the matrix has, by axis."""

    def why_not_per_call(self, setting: str) -> tuple[str, str] | None:
        """The cause and the fix, if a parameter would not bring this setting to the agent."""
        return None

    def why_no_keys(self, options: OwnOptions) -> str | None:
        """Why the caller cannot press a key, if so."""
        return None

    def why_not_scenario(self, scenario: Scenario) -> str | None:
        """Goes on from "the scenario NAME", if the protocol cannot run it."""
        return None

    def addresses(self, url: str, options: OwnOptions) -> Iterator[tuple[tuple[str, ...], str]]:
        """Each place that a call connects to: its field within the route, and `scheme://host:port…`."""
        yield ("url",), url

    def ports_when_ready(self, url: str, options: OwnOptions) -> Iterator[Port]:
        """Where an agent that `agent.command` started listens once it is ready.

        An agent that connects to talkover has none, and its protocol's connection waits for it instead.
        """
        if is_this_host(url):
            parts = urlsplit(url)
            yield Port(parts.hostname or "", parts.port or (443 if parts.scheme in ("wss", "https") else 80))


AnyProtocol = Protocol[Any]
