"""What a route's or a webhook's URL must be. No message quotes a URL, since it may hold a credential."""

import re
from contextlib import suppress
from ipaddress import ip_address
from socket import gethostname
from urllib.parse import quote, urlsplit

from orchestrator.plan.credentials import credentials_in
from orchestrator.plan.problems import refusal

_HAS_SECRET = re.compile(r"(?<!\{)\{secret\.\w+\}")
_MAX_HOST_CHARS = 254


def check_webhook_url(url: str, field: str, *, accepted_before: bool = False) -> None:
    if _HAS_SECRET.search(url) or (credentials_in(url) and not accepted_before):
        fix = "remove it, and have the receiver check the webhook's signature"
        raise refusal(field, "a webhook's URL is stored, and takes no credential or secret", fix)
    check_url(url, ("http", "https"), field, example="https://ci.example/talkover")


def is_this_host(url: str) -> bool:
    """By what is written. No name is resolved."""
    host = urlsplit(re.sub(r"(?i)^sip:(?://)?([^;]*).*", r"sip://\1", url)).hostname or ""
    with suppress(ValueError):
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    return host in ("localhost", "host.docker.internal", gethostname().lower())


def start_of(url: str) -> str:
    """All that can bear on the host and port, also in a template: its values hold no slash once filled in."""
    return "/".join(url.partition("?")[0].split("/", 3)[:3])


def url_for_host_header(url: str, host: str) -> str:
    """The URL that a proxy behind `url` takes a request with this `Host` header to be for."""
    # Encoded, anything that would let a part of the header pass for a user or a path is no valid host.
    return f"{url.partition(':')[0]}://{quote(host[: 2 * _MAX_HOST_CHARS], safe='[]:')}"


def check_url(url: str, schemes: tuple[str, ...], field: str, *, example: str = "") -> None:
    """Takes a URL whose axes are filled in, and whose secrets are not."""
    example = "such as " + (example or f"{schemes[0]}://127.0.0.1:8765/ws")
    if not url.isprintable() or " " in url or "#" in url:
        raise refusal(
            field, "the URL holds a space, a '#' or a control character", "remove or percent-encode it"
        )
    if not url.lower().startswith(tuple(f"{scheme}://" for scheme in schemes)):
        starts = " or ".join(f"{scheme}://" for scheme in schemes)
        raise refusal(field, f"the URL does not start with {starts}", f"give the whole address, {example}")
    try:
        parts = urlsplit(url)
        name = parts.hostname or ""
        host = name.encode("idna").decode() if len(name) <= _MAX_HOST_CHARS else ""
        # Only an IPv6 zone has a percent sign. Any other comes from a value that held a port or a user.
        valid = re.fullmatch(r"[\w.-]+|[\w.]*:[\w.:%-]+", host) and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        fix = f"write a host and a port from 1 to 65535, with no secret or call id in them, {example}"
        raise refusal(field, "the URL has no valid host and port", fix)
