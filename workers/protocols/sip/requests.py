"""Writes one call's requests, and keeps their credentials."""

import hashlib
import itertools
import re
from dataclasses import dataclass, replace
from urllib.parse import quote

from orchestrator.plan.protocols.sip import SipOptions, Uri, header_for, host_and_port
from orchestrator.plan.spec import Route
from workers.protocols.sip.digest import Challenge, read_challenges
from workers.protocols.sip.messages import Headers, Message, parameter, uri_of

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
        self.contact = ("Contact", f"<sip:{user}@{here}{';transport=tcp' if transport == 'tcp' else ''}>")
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
