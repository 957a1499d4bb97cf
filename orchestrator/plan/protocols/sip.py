"""Calls set up by SIP, with their audio on RTP."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Self, TypeVar

from pydantic import Field, field_validator, model_validator

from orchestrator.plan.addresses import check_url, is_this_host
from orchestrator.plan.protocols.base import AnyProtocol, Options, Port, Protocol, Wire
from orchestrator.problems import child, refusal
from orchestrator.spec import Route
from presets.model import BadValue

MAX_HEADER_CHARS = 8000
"""Of a route's headers and parameters together, since they must fit in one datagram."""

_EXAMPLE = "sip:agent@127.0.0.1:5060"
_URI = re.compile(
    r"sip(?P<secure>s)?:(?:(?P<user>[\w!~*'().&=+$,;?/%{}-]+)@)?"
    r"(?P<host>[\w.-]+|\[[0-9a-f:.]+\])(?::(?P<port>[0-9]{1,5}))?"
    r"(?P<parameters>(?:;[\w!~*'().&=+$/:%{}\[\]-]+)*)",
    re.ASCII | re.IGNORECASE,
)
_TOKEN = re.compile(r"[\w.!%*+`'~-]+", re.ASCII)
_OURS = re.compile(
    r"via|from|to|call-id|cseq|contact|max-forwards|(record-)?route|allow|(proxy-)?authorization"
    r"|content-(type|length|encoding)|[vftimcle]",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Uri:
    host: str
    """An IPv6 address has no brackets."""
    port: int
    parameters: dict[str, str]

    @classmethod
    def parse(cls, text: str) -> "Uri":
        """Raises ValueError."""
        found = _URI.fullmatch(text)
        if not found or not 0 < int(found["port"] or 1) <= 65535:
            raise ValueError("not a sip: URI with a host and a port from 1 to 65535")
        pairs = (each.partition("=") for each in found["parameters"].lower().split(";")[1:])
        parameters = {name: value for name, _, value in pairs}
        if found["secure"]:
            if parameters.get("transport", "tcp") not in ("tcp", "tls"):
                raise ValueError("a sips: URI, whose transport can only be TLS")
            parameters["transport"] = "tls"
        port = int(found["port"] or (5061 if parameters.get("transport") == "tls" else 5060))
        return cls(found["host"].strip("[]").lower(), port, parameters)

    @property
    def transport(self) -> str:
        return self.parameters.get("transport", "udp")


def host_and_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def header_for(parameter: str) -> str:
    return parameter if parameter.lower().startswith("x-") else f"X-{parameter}"


class SipOptions(Options):
    codec: Literal["g711-ulaw", "g711-alaw", "g722"] = Field("g711-ulaw", description="The codec offered.")
    proxy: str | None = Field(None, description="An outbound proxy, such as `sip:edge.example:5060`.")
    username: str | None = Field(
        None,
        min_length=1,
        max_length=200,
        description="The user for digest authentication, by MD5 or SHA-256.",
    )
    password: str | None = Field(None, description="That user's secret.")
    caller_id: str | None = Field(
        None,
        min_length=1,
        max_length=200,
        description="The user in `From`. If unset, it is `username` or `talkover`.",
    )
    answer_timeout_s: float = Field(30, ge=1, le=180, description="How long to ring.")

    @field_validator("username", "caller_id", mode="before")
    @classmethod
    def _is_text(cls, value: object) -> object:
        if isinstance(value, int):
            raise BadValue("a number would lose a + or a 0 in front of it", "put it in quotes")
        if isinstance(value, str) and not value.isprintable():
            raise BadValue("this holds a line break or another control character", "remove it")
        return value

    @model_validator(mode="after")
    def _has_both_or_neither(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise BadValue("digest authentication needs a username and a password", "give both")
        return self


class CallerOptions(SipOptions):
    early_media: bool = Field(
        False, description="Start the call before the answer, for a menu that speaks early."
    )
    srtp: bool | None = Field(
        None, description="Whether to encrypt the audio. If unset, it is encrypted over TLS."
    )

    def encrypts(self, url: str) -> bool:
        return over_tls(url, self) and self.srtp is not False


def over_tls(url: str, options: SipOptions) -> bool:
    return Uri.parse(options.proxy or url).transport == "tls"


OwnOptions = TypeVar("OwnOptions", bound=SipOptions)


class OverSip(Protocol[OwnOptions]):
    """What protocols share that begin with an INVITE."""

    schemes = ("sip",)
    secret_options = frozenset({"password"})
    max_parameter_chars = MAX_HEADER_CHARS
    loses_packets = True

    def wire(self, options: OwnOptions) -> Wire:
        return Wire(options.codec, 16000 if options.codec == "g722" else 8000)

    def check_url(self, url: str, field: str) -> None:
        if re.match(r"sips?:[^@:]*:[^@]*@", url, re.IGNORECASE):
            fix = 'give options.username, and "{secret.NAME}" as options.password'
            raise refusal(field, "the URL holds a credential, which would be stored", fix)
        try:
            if url.partition(":")[2].startswith("//"):
                raise ValueError("not a SIP URI, which has no slashes after sip:")
            uri = Uri.parse(url)
        except ValueError as error:
            raise refusal(field, f"the URL is {error}", f"write it as in {_EXAMPLE}") from None
        check_url(address_of(url), self.schemes, field, example=_EXAMPLE)
        if uri.transport not in ("udp", "tcp", "tls"):
            fix = "write ;transport=tcp, ;transport=tls, or nothing"
            raise refusal(field, "the transport is not udp, tcp or tls", fix)
        if "maddr" in uri.parameters:
            raise refusal(field, "maddr is not supported", "name that host as options.proxy")

    def check_route(self, route: Route, options: OwnOptions, field: str) -> None:
        self.check_url(route.url, child(field, "url"))
        if options.proxy is not None:
            self.check_url(options.proxy, child(field, "options", "proxy"))
            if Uri.parse(route.url).transport == "tls" and not over_tls(route.url, options):
                cause = "the URL asks for TLS, and the proxy would be reached without it"
                raise refusal(child(field, "options", "proxy"), cause, "add ;transport=tls")
        taken, chars = set(), 0
        for section, entries in (("headers", route.headers), ("parameters", route.parameters)):
            for name, value in entries.items():
                header, place = (
                    name if section == "headers" else header_for(name),
                    child(field, section, name),
                )
                if not _TOKEN.fullmatch(header) or header.lower() in taken:
                    cause = "this cannot name a SIP header, or names the same one as another"
                    raise refusal(place, cause, "name each once, with letters, digits, - and _")
                if _OURS.fullmatch(header):
                    fix = "remove it; options.caller_id, proxy, username and password set what can be set"
                    raise refusal(place, "talkover writes this header itself", fix)
                if not value.replace("\t", " ").isprintable():
                    cause = "a SIP header cannot hold a line break or another control character"
                    raise refusal(place, cause, "remove it from the text and from the values put in it")
                taken.add(header.lower())
                chars += len(header) + len(value)
        if chars > MAX_HEADER_CHARS:
            cause = f"headers and parameters come to {chars:,} characters; SIP takes {MAX_HEADER_CHARS:,}"
            raise refusal(field, cause, "shorten them")

    def addresses(self, url: str, options: OwnOptions) -> Iterator[tuple[tuple[str, ...], str]]:
        yield ("url",), address_of(url)
        if options.proxy is not None:
            yield ("options", "proxy"), address_of(options.proxy)

    def ports_when_ready(self, url: str, options: OwnOptions) -> Iterator[Port]:
        if is_this_host(address_of(url)):
            uri = Uri.parse(url)
            yield Port(uri.host, uri.port, udp=uri.transport == "udp")


class Sip(OverSip[CallerOptions]):
    options = CallerOptions

    def check_route(self, route: Route, options: CallerOptions, field: str) -> None:
        super().check_route(route, options, field)
        if options.srtp and not over_tls(route.url, options):
            cause = "SRTP's keys travel in the signalling, which this route does not encrypt"
            raise refusal(child(field, "options", "srtp"), cause, "add ;transport=tls to the URL")


def address_of(url: str) -> str:
    """Text that is no URI gives an address that no list of hosts admits."""
    try:
        uri = Uri.parse(url)
    except ValueError:
        return "sip://"
    return f"sip://{host_and_port(uri.host, uri.port)}"


PROTOCOLS: dict[str, AnyProtocol] = {"sip": Sip()}
