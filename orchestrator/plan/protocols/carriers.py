"""Media streams over WebSocket, as telephone carriers send them."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Literal
from urllib.parse import parse_qs

from pydantic import BeforeValidator, Field

from orchestrator.plan.addresses import check_url
from orchestrator.plan.protocols.base import AnyProtocol, Options, Protocol, Wire
from orchestrator.problems import child, refusal
from orchestrator.spec import Route

_STREAM_SCHEMES = ("ws", "wss")
_PLIVO_MAX_BYTES = 512
_EXOTEL_MAX_PARAMETERS, _EXOTEL_MAX_CHARS = 3, 256
_EXOTEL_RATE, _EXOTEL_RATES_HZ = "sample-rate", ("8000", "16000", "24000")
_USE_THE_QUERY = "send fewer or shorter parameters, or put some in the url's query"

# An option that takes a placeholder comes as text.
FromText = BeforeValidator(
    lambda value: int(value) if isinstance(value, str) and value.isdecimal() else value
)


class _Numbers(Options):
    from_number: str = Field("+15555550100", max_length=100, description="The caller's number.")
    to_number: str = Field("+15555550101", max_length=100, description="The number called.")


class TwilioOptions(_Numbers):
    auth_token: str | None = Field(
        None, description="The secret that signs the webhook and the WebSocket upgrade."
    )
    public_url: str | None = Field(
        None, description="The address to sign, if the agent checks its public one."
    )
    stream_url: str | None = Field(
        None, description="Where to open the stream, in place of the TwiML's address."
    )


class TelnyxOptions(_Numbers):
    codec: Literal["g711-ulaw", "g711-alaw"] = Field("g711-ulaw", description="Match it to your stream.")


class PlivoOptions(Options):
    codec: Literal["g711-ulaw", "pcm16"] = Field(
        "g711-ulaw", description="Match it to your stream, which at Plivo is L16 unless you set it."
    )
    rate_hz: Annotated[Literal[8000, 16000], FromText] = Field(8000, description="The rate of `pcm16`.")


class ExotelOptions(_Numbers):
    rate_hz: Annotated[Literal[8000, 16000, 24000], FromText] = Field(
        8000, description="The URL's `sample-rate` also sets it."
    )


def is_webhook(url: str) -> bool:
    return url.lower().startswith("http")


def extra_headers(parameters: Mapping[str, str]) -> str:
    return ";".join(f"{name}={value}" for name, value in parameters.items())


def _exotel_rates(url: str) -> list[str]:
    return parse_qs(url.partition("?")[2], keep_blank_values=True).get(_EXOTEL_RATE, [])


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


class Plivo(Protocol[PlivoOptions]):
    options = PlivoOptions
    max_parameter_chars = _PLIVO_MAX_BYTES - len("=")

    def wire(self, options: PlivoOptions) -> Wire:
        return Wire(options.codec, options.rate_hz)

    def check_route(self, route: Route, options: PlivoOptions, field: str) -> None:
        if options.codec == "g711-ulaw" and options.rate_hz != 8000:
            fix = "add codec: pcm16, or remove rate_hz"
            raise refusal(child(field, "options", "rate_hz"), "Plivo has mu-law only at 8000 Hz", fix)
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
        return Wire("pcm16", min(options.rate_hz, 16000))

    def agree(self, url: str, options: ExotelOptions) -> tuple[str, ExotelOptions]:
        """Exotel takes the rate from the URL, and so do agents."""
        rates, is_set = _exotel_rates(url), "rate_hz" in options.model_fields_set
        if is_set and not rates:
            return f"{url}{'&' if '?' in url else '?'}{_EXOTEL_RATE}={options.rate_hz}", options
        if rates and not is_set and rates[0] in _EXOTEL_RATES_HZ:
            return url, options.model_copy(update={"rate_hz": int(rates[0])})
        return url, options

    def check_route(self, route: Route, options: ExotelOptions, field: str) -> None:
        rates = _exotel_rates(route.url)
        if len(rates) > 1 or (rates and rates[0] not in _EXOTEL_RATES_HZ):
            fix = f"give it once, as one of {', '.join(_EXOTEL_RATES_HZ)}"
            raise refusal(child(field, "url"), f"its {_EXOTEL_RATE} is not one that Exotel has", fix)
        if rates and "rate_hz" in options.model_fields_set and int(rates[0]) != options.rate_hz:
            cause = f"it is {options.rate_hz}, and the url's {_EXOTEL_RATE} is {rates[0]}"
            raise refusal(child(field, "options", "rate_hz"), cause, "remove one of the two")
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
