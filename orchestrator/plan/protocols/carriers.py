"""Media streams over WebSocket, as telephone carriers send them."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from orchestrator.plan.problems import child, refusal
from orchestrator.plan.protocols.base import AnyProtocol, Options, Protocol, Wire
from orchestrator.plan.spec import Route
from orchestrator.plan.urls import check_url

_STREAM_SCHEMES = ("ws", "wss")
_PLIVO_MAX_BYTES = 512
_EXOTEL_MAX_PARAMETERS, _EXOTEL_MAX_CHARS = 3, 256
_USE_THE_QUERY = "send fewer or shorter parameters, or put some in the url's query"

# An option that takes a placeholder comes as text.
FromText = BeforeValidator(
    lambda value: int(value) if isinstance(value, str) and value.isdecimal() else value
)


class _Numbers(Options):
    from_number: str = Field("+15555550100", max_length=100)
    to_number: str = Field("+15555550101", max_length=100)


class TwilioOptions(_Numbers):
    auth_token: str | None = None
    public_url: str | None = None
    stream_url: str | None = None


class TelnyxOptions(_Numbers):
    codec: Literal["g711-ulaw", "g711-alaw"] = "g711-ulaw"


class ExotelOptions(_Numbers):
    rate_hz: Annotated[Literal[8000, 16000], FromText] = 8000


def is_webhook(url: str) -> bool:
    return url.lower().startswith("http")


def extra_headers(parameters: Mapping[str, str]) -> str:
    return ";".join(f"{name}={value}" for name, value in parameters.items())


class Twilio(Protocol[TwilioOptions]):
    options = TwilioOptions
    schemes = (*_STREAM_SCHEMES, "http", "https")
    secret_options = frozenset({"auth_token"})
    max_parameter_chars = 499

    def check_route(self, route: Route, options: TwilioOptions, field: str) -> None:
        for name in ("stream_url", "from_number", "to_number"):
            if name in options.model_fields_set and not is_webhook(route.url):
                fix = "remove it, or give the voice webhook's http:// or https:// address as url"
                raise refusal(child(field, "options", name), "it is for a webhook, and url is a stream", fix)
        if options.public_url is not None:
            place = child(field, "options", "public_url")
            if options.auth_token is None:
                raise refusal(
                    place, "it is only signed, and nothing signs it", "add auth_token, or remove it"
                )
            check_url(options.public_url, self.schemes, place)
        if options.stream_url is not None:
            check_url(options.stream_url, _STREAM_SCHEMES, child(field, "options", "stream_url"))

    def addresses(self, url: str, options: TwilioOptions) -> Iterator[tuple[tuple[str, ...], str]]:
        yield ("url",), url
        if options.stream_url is not None:
            yield ("options", "stream_url"), options.stream_url


class Telnyx(Protocol[TelnyxOptions]):
    options = TelnyxOptions

    def wire(self, options: TelnyxOptions) -> Wire:
        return Wire(options.codec, 8000)


class Plivo(Protocol[Options]):
    options = Options
    max_parameter_chars = _PLIVO_MAX_BYTES - len("=")

    def check_route(self, route: Route, options: Options, field: str) -> None:
        for name, value in route.parameters.items():
            if "=" in name or ";" in name + value:
                cause = "Plivo sends parameters as a=1;b=2, so none can hold a ';', nor its name a '='"
                raise refusal(child(field, "parameters", name), cause, "remove that character")
        if (size := len(extra_headers(route.parameters).encode())) > _PLIVO_MAX_BYTES:
            cause = f"together they come to {size} bytes; Plivo takes {_PLIVO_MAX_BYTES}"
            raise refusal(child(field, "parameters"), cause, _USE_THE_QUERY)


class Exotel(Protocol[ExotelOptions]):
    options = ExotelOptions
    max_parameter_chars = _EXOTEL_MAX_CHARS

    def wire(self, options: ExotelOptions) -> Wire:
        return Wire("pcm16", options.rate_hz)

    def check_route(self, route: Route, options: ExotelOptions, field: str) -> None:
        count, chars = len(route.parameters), sum(len(name + text) for name, text in route.parameters.items())
        if count > _EXOTEL_MAX_PARAMETERS or chars > _EXOTEL_MAX_CHARS:
            cause = (
                f"there are {count}, of {chars} characters in all; "
                f"Exotel takes {_EXOTEL_MAX_PARAMETERS}, of {_EXOTEL_MAX_CHARS}"
            )
            raise refusal(child(field, "parameters"), cause, _USE_THE_QUERY)


PROTOCOLS: dict[str, AnyProtocol] = {
    "twilio": Twilio(),
    "telnyx": Telnyx(),
    "plivo": Plivo(),
    "exotel": Exotel(),
}
