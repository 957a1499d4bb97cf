"""Calls with Opus on WebRTC: an offer posted over HTTP, or a LiveKit room of talkover's own."""

import re
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address
from typing import TypeVar
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from orchestrator.plan.addresses import check_url
from orchestrator.plan.protocols.base import AnyProtocol, Options, Port, Protocol, Wire
from orchestrator.problems import child, refusal
from orchestrator.spec import Route
from presets.model import BadValue

OwnOptions = TypeVar("OwnOptions", bound=Options)


class OverWebRtc(Protocol[OwnOptions]):
    loses_packets = True

    def wire(self, options: OwnOptions) -> Wire:
        return Wire("opus", 16000)


# An offer posted over HTTP.

_STUN = re.compile(r"stun:(?P<host>[\w.-]{1,253})(?::(?P<port>[0-9]{1,5}))?", re.ASCII)
_STUN_PORT = 3478


class WebRtcOptions(Options):
    stun_url: str | None = Field(
        None, description="A server such as `stun:stun.example.com:3478`, for use behind NAT."
    )

    @field_validator("stun_url")
    @classmethod
    def _names_a_server(cls, value: str | None) -> str | None:
        if value is not None:
            found = _STUN.fullmatch(value)
            if not found or not 0 < int(found["port"] or _STUN_PORT) <= 65535:
                raise BadValue("this names no STUN server", "write stun:HOST:PORT. TURN is not supported")
        return value


class WebRtc(OverWebRtc[WebRtcOptions]):
    options = WebRtcOptions
    schemes = ("http", "https")

    def check_url(self, url: str, field: str) -> None:
        check_url(url, self.schemes, field, example="http://127.0.0.1:7860/api/offer")

    def addresses(self, url: str, options: WebRtcOptions) -> Iterator[tuple[tuple[str, ...], str]]:
        yield ("url",), url
        if found := _STUN.fullmatch(options.stun_url or ""):
            yield ("options", "stun_url"), f"stun://{found['host']}:{found['port'] or _STUN_PORT}"


# A LiveKit room, for which talkover plays the server.

DEV_KEY, DEV_SECRET = "devkey", "secret"
"""Those of `livekit-server --dev`. Everybody knows them, so they do only on loopback."""
_EXAMPLE = "ws://127.0.0.1:7880"


class LiveKitOptions(Options):
    api_key: str = Field(DEV_KEY, min_length=1, max_length=200, description="The worker's `LIVEKIT_API_KEY`.")
    api_secret: str | None = Field(
        None, description="Its `LIVEKIT_API_SECRET`, as a secret. If unset, it is `secret`."
    )
    agent_name: str | None = Field(
        None, max_length=200, description="The agent to call, if several register."
    )


class LiveKit(OverWebRtc[LiveKitOptions]):
    options = LiveKitOptions
    schemes = ("ws",)
    secret_options = frozenset({"api_secret"})
    listens = True

    def check_url(self, url: str, field: str) -> None:
        if not url.lower().startswith(("wss:", "http:", "https:")):
            check_url(url, self.schemes, field, example=_EXAMPLE)
        parts = urlsplit(url)
        is_ours = parts.scheme == "ws" and (parts.hostname == "localhost" or _is_address(parts.hostname))
        if not is_ours or not parts.port or parts.path.strip("/") or parts.query or "@" in parts.netloc:
            cause = "talkover plays the LiveKit server, and this is not an address and port to listen on"
            fix = (
                f"write one such as {_EXAMPLE}, and give it to the agent as LIVEKIT_URL. "
                "An agent on a LiveKit server of its own is reached by protocol: sip"
            )
            raise refusal(field, cause, fix)

    def check_route(self, route: Route, options: LiveKitOptions, field: str) -> None:
        if route.headers:
            cause = "talkover makes no request of a LiveKit agent, so nothing carries headers"
            raise refusal(child(field, "headers"), cause, "use parameters, which go as the job's metadata")
        if options.api_secret is None and not is_loopback(urlsplit(route.url).hostname or ""):
            cause = "other machines can reach this address, and anybody could take the calls as the agent"
            fix = 'set options.api_secret: "{secret.LIVEKIT}", and give the agent the same LIVEKIT_API_SECRET'
            raise refusal(child(field, "url"), cause, fix)

    def ports_when_ready(self, url: str, options: LiveKitOptions) -> Iterator[Port]:
        return iter(())


def is_loopback(host: str) -> bool:
    return host == "localhost" or (_is_address(host) and ip_address(host).is_loopback)


def _is_address(host: str | None) -> bool:
    with suppress(ValueError):
        return not ip_address(host or "").is_multicast
    return False


PROTOCOLS: dict[str, AnyProtocol] = {"webrtc": WebRtc(), "livekit": LiveKit()}
