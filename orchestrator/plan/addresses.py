"""What a route's or a webhook's URL may be, and what counts as a credential in a route."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from itertools import pairwise
from socket import gethostname
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from orchestrator.problems import Problems, child, refusal

# What counts as a credential in a route: to refuse a new one, and to mask a stored one.

MASK = "***"

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_NAME_END = re.compile(
    r"(token|secret|pass(word|wd|phrase|code)?|pwd?|authori[sz]ation|authentication|auth|cookie|signature|sig"
    r"|credentials?|jwt|bearer|hmac|(api|access|secret|auth|app|private|license|subscription)?key)"
    r"|\w+(token|secret|password|apikey)"
)
_NOT_SECRET = {
    "key": {"idempotency", "cache", "routing", "partition", "sort", "dtmf", "public", "term", "end", "stop"},
    "token": {"max", "min", "first", "stop", "end", "eos", "bos", "pad", "per", "to"},
    "pass": {"high", "low", "band", "first", "second", "single", "multi", "two"},
}
# A key of one of these is as often the name of a choice as a provider's credential.
_CHOSEN = {"voice", "prompt", "model", "language", "locale", "template", "flow", "intent", "greeting"}
_QUALIFIER = re.compile("v|value|header|prod|production|live|dev|test|staging|primary|secondary|old|new")
# A name that ends so points at a credential, and holds none.
_POINTER = re.compile("id|sid|name|env|file|path|ur[li]|endpoint|arn|host|domain")
_RANDOM = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z]*[0-9])(?=[0-9]*[A-Za-z])[A-Za-z0-9]{12,}")
_SESSION = re.compile("sid$|sess", re.IGNORECASE)
# Browsers cannot set headers, so servers take a key as the subprotocol after a word such as `token`.
_SUBPROTOCOL = re.compile(r"(?<![^, ])(?P<name>[\w-]{1,80})(?=(?: *, *|\.)(?P<value>[^,\s]+))")
_SWITCH = re.compile(r"|true|false|yes|no|on|off|none|null|required|optional|basic|bearer", re.IGNORECASE)
_KEYPAD = re.compile("[0-9*#]")
_LATE = re.compile(r"(?<!\{)\{ *(call_id|trace_url) *\}")
_SECRET = re.compile(r"(?<!\{)\{ *secret\.\w+ *\}")
_SCHEME = re.compile(r"(Bearer|Basic|Token|Api-?Key|Key) +", re.IGNORECASE)
_USER_INFO = re.compile(r"//(?P<user>[^\s:/?#\"]*)(?::(?P<password>[^\s/?#\"]*))?@")
_PAIRS = (
    re.compile(r"(?:^|[?&]|; ?)(?P<name>[\w.%\[\]-]{1,80})=(?P<value>[^&;#\s\"]+)"),
    re.compile(r'"(?P<name>[\w.-]{1,80})" *: *"(?P<value>[^"]+)"'),
)
# Known by their look, whatever they are called.
_ISSUED = re.compile(
    r"(?<![A-Za-z0-9])(?:(?:sk|rk|ek|gsk|whsec|gh[pousr]|github_pat|hf|xox[abp])[-_](?=[\w-]{0,200}[0-9])[\w-]{20,}"
    r"|AIza[\w-]{30,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)|(?<=Bearer )(?=[\w.~+/-]{0,200}[0-9])[\w.~+/-]{8,}=*"
)
# Azure's functions take their key as `code`, which is otherwise a language or a short number.
_LONG_CODE_CHARS = 30
# A shorter one would be found in ordinary words.
_LEAST_QUOTED_CHARS = 6
_SECTIONS = ("headers", "parameters", "options")
_MADE_UP = "tool_results"


@dataclass(frozen=True)
class Credential:
    """Where one stands in a text."""

    start: int
    end: int
    lead: str = ""
    """What stands before it, where it is a whole value or a query's."""


def credentials_in(text: str, name: str = "") -> list[Credential]:
    """Those written out in the value of `name`, or in a URL or JSON within it. In order, and apart."""
    found = []
    scheme = _SCHEME.match(text)
    if _is_written_out(name, text[(start := scheme.end() if scheme else 0) :]):
        return [Credential(start, len(text), f'{name}: "{text[:start]}')]
    for match in _USER_INFO.finditer(text):
        part = "password" if match["password"] else "user"
        if match[part] and not _SECRET.search(match[part]):
            found.append(Credential(*match.span(part)))
    for match in (match for pairs in _PAIRS for match in pairs.finditer(text)):
        key, value = unquote(match["name"]), match["value"]
        is_session = name.lower() == "cookie" and (_SESSION.search(key) or _RANDOM.search(value))
        if _is_written_out("cookie" if is_session else key, value):
            lead = text[match.start("name") : match.start("value")] if match.re is _PAIRS[0] else ""
            found.append(Credential(*match.span("value"), lead))
    for match in _SUBPROTOCOL.finditer(text) if name.lower() == "sec-websocket-protocol" else ():
        if _is_written_out(match["name"], match["value"]):
            found.append(Credential(*match.span("value")))
    found += (Credential(*match.span()) for match in _ISSUED.finditer(text))
    apart: list[Credential] = []
    for each in sorted(found, key=lambda each: (each.start, -each.end)):
        if not apart or each.start >= apart[-1].end:
            apart.append(each)
    return apart


def _is_written_out(name: str, value: str) -> bool:
    if _SECRET.search(value) or _LATE.search(value) or _SWITCH.fullmatch(value.strip()):
        return False
    words = ["", "", *(word.lower() for word in _WORD.findall(name))]
    while _QUALIFIER.fullmatch(words[-1]):
        words.pop()
    *_, before, last = words
    if last == "code" and not before:
        return len(value) >= _LONG_CODE_CHARS
    # Of a value that looks like a key, any word of the name may tell.
    if _RANDOM.search(value) and not _POINTER.fullmatch(last):
        return any(
            _names_one(first, word) or _names_one(first, word.removesuffix("s"))
            for first, word in pairwise(words)
        )
    if last == "key" and (_KEYPAD.fullmatch(value) or before in _CHOSEN):
        return False
    return _names_one(before, last)


def _names_one(before: str, word: str) -> bool:
    return bool(_NAME_END.fullmatch(word)) and before not in _NOT_SECRET.get(word, ())


def refuse_credentials(route: Mapping[str, Any], field: str) -> None:
    """Raises InputError, which quotes none of them. Values that no call uses are stored too."""
    problems = Problems()
    for place, name, text in texts_of(route, field):
        for each in credentials_in(text, name)[:1]:
            line = f"{each.lead}{{secret.NAME}}" + '"' * each.lead.count('"')
            fix = f"write {line} in its place, and set TALKOVER_SECRET_NAME where calls are placed"
            problems.add(place, "a credential is written out here, and would be stored", fix)
    problems.raise_any()


def texts_of(route: Mapping[str, Any], field: str = "") -> list[tuple[str, str, str]]:
    """The field, name and text of all that a route sends, as a matrix or a spec has it."""
    found: list[tuple[str, str, str]] = []

    def note(field: str, name: str, text: str) -> str:
        found.append((field, name, text))
        return text

    _rewritten(route, field, note)
    return found


def written_out(route: Mapping[str, Any]) -> list[str]:
    """Those to look for in what an agent says. Only a route that release 0.1.0 accepted has any."""
    found = (text[c.start : c.end] for _, name, text in texts_of(route) for c in credentials_in(text, name))
    return [each for each in found if len(each) >= _LEAST_QUOTED_CHARS]


def masked_route(route: Mapping[str, Any]) -> dict[str, Any]:
    def mask(_field: str, name: str, text: str) -> str:
        for each in reversed(credentials_in(text, name)):
            text = text[: each.start] + MASK + text[each.end :]
        return text

    return _rewritten(route, "", mask)


def masked_matrix(matrix: Mapping[str, Any]) -> dict[str, Any]:
    """Takes one that was accepted."""
    routes = {name: masked_route(route) for name, route in matrix["agent"]["routes"].items()}
    webhook = {"webhook": masked_route(matrix["webhook"])} if matrix.get("webhook") else {}
    return {**matrix, "agent": matrix["agent"] | {"routes": routes}, **webhook}


def _rewritten(
    route: Mapping[str, Any], field: str, rewrite: Callable[[str, str, str], str]
) -> dict[str, Any]:
    def within(value: Any, field: str, name: str) -> Any:
        if (
            isinstance(value, dict)
            and value.keys() == {"axis", "values"}
            and isinstance(value["values"], dict)
        ):
            return value | {"values": {key: within(v, field, name) for key, v in value["values"].items()}}
        if isinstance(value, dict):
            return {k: v if k == _MADE_UP else within(v, child(field, k), k) for k, v in value.items()}
        if isinstance(value, list):
            return [within(item, child(field, index), name) for index, item in enumerate(value)]
        if isinstance(value, str | int):
            text = rewrite(field, name, str(value))
            return value if text == str(value) else text
        return value

    sent = [key for key in ("url", *_SECTIONS) if key in route]
    return {**route, **{key: within(route[key], child(field, key), "") for key in sent}}


# What a route's or a webhook's URL must be. No message quotes a URL, since it may hold a credential.

_HAS_SECRET = re.compile(r"(?<!\{)\{secret\.\w+\}")
_MAX_HOST_CHARS = 254


def check_webhook_url(url: str, field: str, *, accepted_before: bool = False) -> None:
    if _HAS_SECRET.search(url) or (credentials_in(url) and not accepted_before):
        fix = "remove it, and have the receiver check the webhook's signature"
        raise refusal(field, "a webhook's URL is stored, and takes no credential or secret", fix)
    check_url(url, ("http", "https"), field, example="https://ci.example/talkover")


def is_this_host(url: str) -> bool:
    """By what is written. No name is resolved."""
    host = urlsplit(re.sub(r"(?i)^sips?:(?://)?([^;]*).*", r"sip://\1", url)).hostname or ""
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
