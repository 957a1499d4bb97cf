"""Which hosts the service may connect to, and which of them each secret may go to. No name is resolved."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

import httpx
from picows import WSError
from picows.url import parse_url

from orchestrator.errors import InputError, Problem
from orchestrator.plan import placeholders
from orchestrator.plan.addresses import url_for_host_header
from orchestrator.plan.protocols import PROTOCOLS
from orchestrator.problems import Problems, child, refusal, shown
from orchestrator.settings import Settings
from orchestrator.spec import Route
from scenarios.script.door import Door

_ALLOWED = "TALKOVER_ALLOWED_HOSTS"
_FOR_SECRET = "TALKOVER_HOSTS_FOR_SECRET_"
_LOOPBACK = "localhost, 127.0.0.0/8, ::1"

_NAME = re.compile(r"(?=.{1,254}\Z)(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}\.?")
# The system's resolver reads 2130706433, 0x7f.1 and 0177.0.0.1 as addresses.
_ENDS_IN_A_NUMBER = re.compile(r"(?:.*\.)?(?:[0-9]+|0x[0-9a-f]*)\.?")
# Parsers disagree about whatever else a URL may have before its path. Even a user's name is unsafe: picows
# sends it at the front of the Host header.
_PLAIN_START = re.compile(
    r"(?P<scheme>wss?|https?|sip|stun)://"
    r"(?:[\w.-]+|\[[0-9a-f.]*:[0-9a-f:.]*\])(?::(?!0+\b)[0-9]{1,5})?(?=[/?]|\Z)",
    re.ASCII | re.IGNORECASE,
)
_ENTRY = re.compile(r"(?:\[(?P<bracketed>[^]]*:[^]]*)\]|(?P<host>[^:]+))(?::(?P<port>[0-9]{1,5}))?")

_Host = str | IPv4Address | IPv6Address


@dataclass(frozen=True)
class _Rule:
    hosts: str | IPv4Network | IPv6Network
    port: int | None

    def admits(self, host: _Host, port: int) -> bool:
        if self.port not in (None, port):
            return False
        if not isinstance(self.hosts, str):
            return not isinstance(host, str) and host in self.hosts
        if self.hosts.startswith("*."):
            return isinstance(host, str) and host.endswith(self.hosts[1:])
        return self.hosts in ("*", host)


def require_allowed(url: str, secret_names: Iterable[str], settings: Settings, *, field: str) -> None:
    """Raises InputError unless the URL's host is listed for the service, and for each of the secrets.

    `url` may still hold `{secret.NAME}` and `{call_id}` in its path and query.
    """
    host, port = _destination(url, field)

    def is_in(variable: str, listed: str | None) -> bool:
        return any(rule.admits(host, port) for rule in _rules(variable, listed or _LOOPBACK))

    entry = f"[{host}]:{port}" if isinstance(host, IPv6Address) else f"{host}:{port}"
    problems = Problems()
    if not is_in(_ALLOWED, settings.allowed_hosts):
        cause = f"the service may not connect to {entry}"
        problems.add(field, cause, f"have its operator add {entry} to {_ALLOWED}")
    for name in sorted(secret_names):
        if not is_in(_FOR_SECRET + name, os.environ.get(_FOR_SECRET + name)):
            cause = f"a secret named {name} may not be used with {entry}"
            problems.add(field, cause, f"have the service's operator add {entry} to {_FOR_SECRET}{name}")
    problems.raise_any()


def require_route_allowed(route: Route, settings: Settings) -> None:
    """`require_allowed` for one call's route, its Host header included. Its secrets are not filled in."""
    field, names = child("agent.routes", route.name), placeholders.secret_names(route)
    protocol = PROTOCOLS[route.protocol]
    require_dialled(route.protocol, field)
    for place, address in protocol.addresses(route.url, protocol.options.model_validate(route.options)):
        require_allowed(address, names, settings, field=child(field, *place))
    for header, host in route.headers.items():
        if header.lower() == "host":
            url = url_for_host_header(route.url, host)
            require_allowed(url, names, settings, field=child(field, "headers", header))


def require_dialled(protocol: str, field: str) -> None:
    """Raises InputError for a protocol whose agent would have to connect to one of the service's workers."""
    if PROTOCOLS[protocol].listens:
        cause = f"over {protocol} the agent connects to talkover, and the service opens no port for one"
        fix = "run this matrix without --server, or reach the deployed agent by protocol: sip"
        raise refusal(child(field, "protocol"), cause, fix)


def require_model_allowed(door: Door | None, settings: Settings) -> None:
    if door and door.model:
        require_allowed(door.model.url, door.model.secret_names, settings, field="agent.dialogue.model.url")


def check_lists(settings: Settings) -> None:
    """Raises InputError for any malformed list, so that an operator hears of it at the start."""
    lists = {name: listed for name, listed in os.environ.items() if name.startswith(_FOR_SECRET)}
    problems = Problems()
    for variable, listed in {_ALLOWED: settings.allowed_hosts, **lists}.items():
        with problems.gather():
            _rules(variable, listed or _LOOPBACK)
    problems.raise_any()


def _destination(url: str, field: str) -> tuple[_Host, int]:
    """Asks the library that will connect."""
    with suppress(ValueError, WSError, httpx.InvalidURL):
        if (start := _PLAIN_START.match(url)) and url.isprintable():
            if start["scheme"].lower().startswith("ws"):
                dialled = parse_url(url)
                host, port = str(dialled.host), int(dialled.port)
            else:
                posted = httpx.URL(url)
                host, port = (
                    posted.raw_host.decode(),
                    posted.port or (443 if posted.scheme == "https" else 80),
                )
            if port <= 65535:
                return _host(host), port
    fix = "write a name in ASCII, a dotted IPv4 address or [an IPv6 one], with no user, secret or call id"
    raise refusal(field, "the host and port are not written in a way that the service accepts", fix)


def _host(text: str) -> _Host:
    if _is_name(text):
        return text
    address = ip_address(text)
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def _is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text)) and not _ENDS_IN_A_NUMBER.fullmatch(text)


@lru_cache(maxsize=256)
def _rules(variable: str, listed: str) -> tuple[_Rule, ...]:
    rules = []
    for entry in filter(None, map(str.strip, listed.split(","))):
        try:
            rules.append(_rule(entry.lower()))
        except ValueError:
            fix = (
                "separate entries with commas, and write each as agent.example, *.example, 10.0.0.7, "
                "10.0.0.0/24, [fd00::/8] or *, with or without :PORT"
            )
            raise InputError(Problem(variable, f"{shown(entry)} is not a host or a range", fix)) from None
    return tuple(rules)


def _rule(entry: str) -> _Rule:
    parts = _ENTRY.fullmatch(entry)
    hosts = parts["bracketed"] or parts["host"] if parts else entry
    port = int(parts["port"]) if parts and parts["port"] else None
    if (port is not None and not 0 < port <= 65535) or "%" in hosts:
        raise ValueError(entry)
    if hosts == "*" or _is_name(hosts.removeprefix("*.")):
        return _Rule(hosts, port)
    return _Rule(ip_network(hosts if "/" in hosts else _host(hosts)), port)
