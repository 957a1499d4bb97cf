"""Writes one call's requests, with digest authentication (RFC 3261, section 22, and RFC 8760)."""

import hashlib
import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from urllib.parse import quote

from orchestrator.plan.protocols.sip import SipOptions, Uri, header_for, host_and_port
from orchestrator.spec import Route
from workers.protocols.sip.messages import Headers, Message, parameter, split_items, uri_of

# Digest authentication (RFC 3261, section 22, and RFC 8760).

_HASHES = {"MD5": "md5", "SHA-256": "sha256"}


@dataclass
class Challenge:
    fields: dict[str, str]
    uses: int = 0

    @property
    def is_stale(self) -> bool:
        """Whether the password was right, and only the nonce too old."""
        return self.fields.get("stale", "").lower() == "true"

    def answer(self, username: str, password: str, method: str, uri: str, cnonce: str) -> str:
        realm, nonce = self.fields["realm"], self.fields["nonce"]
        algorithm = self.fields.get("algorithm", "MD5")

        def digest(*parts: str) -> str:
            text = ":".join(parts).encode(errors="surrogateescape")
            return hashlib.new(_HASHES[algorithm.upper()], text).hexdigest()

        self.uses += 1
        count, has_qop = f"{self.uses:08x}", "qop" in self.fields
        middle = (nonce, count, cnonce, "auth") if has_qop else (nonce,)
        response = digest(digest(username, realm, password), *middle, digest(method, uri))
        quoted = {"username": username, "realm": realm, "nonce": nonce, "uri": uri, "response": response}
        quoted |= {"opaque": self.fields["opaque"]} if "opaque" in self.fields else {}
        parts = [*(f"{name}={_quote(value)}" for name, value in quoted.items()), f"algorithm={algorithm}"]
        if has_qop:
            parts += "qop=auth", f"nc={count}", f"cnonce={_quote(cnonce)}"
        return "Digest " + ", ".join(parts)


def read_challenges(rows: Iterable[str]) -> dict[str, Challenge]:
    """For each realm, the first that can be answered, since a server lists the one it prefers first."""
    challenges: dict[str, Challenge] = {}
    for row in rows:
        scheme, _, rest = row.replace("\t", " ").partition(" ")
        pairs = (item.partition("=") for item in split_items(rest))
        fields = {name.strip().lower(): _unquote(value.strip()) for name, _, value in pairs}
        if (
            scheme.lower() == "digest"
            and fields.keys() >= {"realm", "nonce"}
            and fields.get("algorithm", "MD5").upper() in _HASHES
            and "auth" in fields.get("qop", "auth").lower().replace(" ", "").split(",")
        ):
            challenges.setdefault(fields["realm"], Challenge(fields))
    return challenges


def _quote(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'


def _unquote(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:].removesuffix('"')) if text.startswith('"') else text


# Writes one call's requests, and keeps their credentials.

ALLOW = ("Allow", "INVITE, ACK, CANCEL, BYE, UPDATE, OPTIONS")
SDP = ("Content-Type", "application/sdp")
_CHALLENGES = {"www-authenticate": "Authorization", "proxy-authenticate": "Proxy-Authorization"}
_MOST_CHALLENGES = 5
_REQUEST_URI = re.compile("[!-~]+")


@dataclass(frozen=True)
class Dialog:
    to: str
    target: str
    routes: tuple[str, ...]

    @classmethod
    def of(cls, invite: Message, answer: Message) -> "Dialog":
        routes = (each for each in answer.items("record-route") if _REQUEST_URI.fullmatch(uri_of(each)))
        return cls(answer.get("to"), invite.uri, tuple(routes)[::-1]).moved_by(answer)

    @property
    def tag(self) -> str:
        return parameter(self.to, "tag")

    @property
    def hop(self) -> str:
        return uri_of(self.routes[0]) if self.routes else self.target

    def moved_by(self, message: Message) -> "Dialog":
        """To the message's Contact, if that is fit to be a Request-URI."""
        target = uri_of(next(iter(message.items("contact")), ""))
        return replace(self, target=target) if _REQUEST_URI.fullmatch(target) else self


class Requests:
    def __init__(self, route: Route, options: SipOptions, host: str, port: int, entropy: str) -> None:
        """`host` and `port` are where the peer can reach us. Tags and ids are made from `entropy`."""
        self._route, self._options = route, options
        self._tokens = (hashlib.sha256(f"{entropy}/{n}".encode()).hexdigest()[:24] for n in itertools.count())
        self.first_hop = Uri.parse(options.proxy or route.url)
        self.call_id, self.tag = next(self._tokens), next(self._tokens)
        transport, here = self.first_hop.transport, host_and_port(host, port)
        user = quote(options.caller_id or options.username or "talkover", safe="+*")
        # A trunk knows its users by its own domain.
        domain = host_and_port(Uri.parse(route.url).host if options.username else host, 0).removesuffix(":0")
        contact = f"sip:{user}@{here}{'' if transport == 'udp' else f';transport={transport}'}"
        is_sips = any(url.lower().startswith("sips:") for url in (route.url, options.proxy or ""))
        self.contact = ("Contact", f"<sips:{user}@{here}>" if is_sips else f"<{contact}>")
        self._from = f"<sip:{user}@{domain}>;tag={self.tag}"
        self._via = f"SIP/2.0/{transport.upper()} {here};rport;branch=z9hG4bK"
        self._sequence = 0
        self._challenges: dict[tuple[str, str], Challenge] = {}
        self._challenged: list[tuple[str, str, str]] = []

    def invite(self, offer: bytes) -> Message:
        route, proxy = self._route, self._options.proxy
        routes = () if proxy is None else (f"<{proxy}{'' if 'lr' in self.first_hop.parameters else ';lr'}>",)
        settings = ((header_for(name), value) for name, value in route.parameters.items())
        own = (self.contact, ALLOW, *route.headers.items(), *settings, SDP)
        return replace(self._new("INVITE", Dialog(f"<{route.url}>", route.url, routes), own), body=offer)

    def bye(self, dialog: Dialog) -> Message:
        return self._new("BYE", dialog, ())

    def ack(self, invite: Message, dialog: Dialog) -> Message:
        """For a 2xx: a transaction of its own, with the INVITE's number and credentials."""
        credentials = tuple(row for row in invite.headers if row[0] in _CHALLENGES.values())
        return self._request("ACK", invite.cseq[0], dialog, credentials)

    def learn(self, response: Message) -> str | None:
        """Takes a 401 or a 407. Gives the fix if another try would be of no use."""
        if self._options.username is None:
            return "give options.username and options.password"
        found = {
            (answer, realm): challenge
            for asking, answer in _CHALLENGES.items()
            for realm, challenge in read_challenges(response.rows(asking)).items()
        }
        if not found:
            return "have the server offer digest authentication with MD5 or SHA-256, and qop auth or none"
        method = response.cseq[1]
        fresh = [
            (method, *key)
            for key, each in found.items()
            if each.is_stale or (method, *key) not in self._challenged
        ]
        self._challenged += fresh
        if not fresh or sum(each[0] == method for each in self._challenged) > _MOST_CHALLENGES:
            return "correct options.username or the password's secret"
        self._challenges |= found
        return None

    def _new(self, method: str, dialog: Dialog, own: Headers) -> Message:
        self._sequence += 1
        request = self._request(method, self._sequence, dialog, own)
        user = self._options.username or "", self._options.password or ""
        credentials = tuple(
            (name, challenge.answer(*user, method, request.uri, next(self._tokens)))
            for (name, _), challenge in self._challenges.items()
        )
        return replace(request, headers=request.headers + credentials)

    def _request(self, method: str, number: int, dialog: Dialog, own: Headers) -> Message:
        uri, routes = dialog.target, dialog.routes
        if routes and "lr" not in (each.partition("=")[0] for each in dialog.hop.lower().split(";")[1:]):
            # A strict router of RFC 2543 wants its own address as the Request-URI.
            uri, routes = dialog.hop, (*routes[1:], f"<{uri}>")
        headers = (
            ("Via", self._via + next(self._tokens)),
            ("Max-Forwards", "70"),
            *(("Route", route) for route in routes),
            ("From", self._from),
            ("To", dialog.to),
            ("Call-ID", self.call_id),
            ("CSeq", f"{number} {method}"),
        )
        return Message(headers + own, method=method, uri=uri)


def in_transaction(method: str, invite: Message, to: str) -> Message:
    """A CANCEL, or the ACK for a failure: these share the INVITE's branch and route."""
    kept = (row for row in invite.headers if row[0] in ("Via", "Max-Forwards", "Route", "From", "Call-ID"))
    return Message((*kept, ("To", to), ("CSeq", f"{invite.cseq[0]} {method}")), method=method, uri=invite.uri)


def response_to(request: Message, status: int, reason: str, own: Headers = (), body: bytes = b"") -> Message:
    kept = (row for row in request.headers if row[0].lower() in ("via", "from", "to", "call-id", "cseq"))
    return Message((*kept, *own, *((SDP,) if body else ())), body, status=status, reason=reason)
