"""One outgoing call's SIP state machine (RFC 3261, sections 12 to 15 and 17), with its offers and answers."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto

from workers.protocols.sip.media import Rtp
from workers.protocols.sip.messages import Message, parameter
from workers.protocols.sip.requests import ALLOW, Dialog, Requests, in_transaction, response_to
from workers.protocols.sip.sdp import Media, parse_sdp, write_sdp

# What signalling asks of its connection, and tells it.


@dataclass(frozen=True)
class Send:
    data: bytes
    hop: str | None = None
    """A request's next hop as the peer named it, or None for the route's own proxy or URL."""
    answers: bool = False
    """A response, which goes back to where the peer's request came from."""


@dataclass(frozen=True)
class Agreed:
    """The media have been agreed, or changed."""

    early: bool = False


@dataclass(frozen=True)
class Rejected:
    """The call was not set up. The reason ends with its fix."""

    reason: str
    unreachable: bool = False
    retry_after_s: float | None = None


@dataclass(frozen=True)
class Left:
    """The agent ended the call."""

    detail: str


Event = Send | Agreed | Rejected | Left

_AT_CAPACITY = (486, 503, 600)
_BUSY = "lower agent.max_concurrent_calls or agent.max_calls_per_s to what the agent can take"
_WRONG_URL = "check the user and the host in the route's url"
_NO_CODEC = "set options.codec to one that the agent takes, and encrypt as it does: see options.srtp"
_FIXES = {
    403: "check options.username, password and caller_id, and that this address may call",
    **dict.fromkeys((404, 410, 484, 604), _WRONG_URL),
    **dict.fromkeys((408, 480), "check that the agent is running and registered, and answers by itself"),
    **dict.fromkeys(_AT_CAPACITY, _BUSY),
    **dict.fromkeys((415, 488, 606), _NO_CODEC),
}


def status_of(response: Message) -> str:
    return f"SIP {response.status} {_printable(response.reason)}".strip()


def rejection(response: Message, fix: str = "") -> Rejected:
    """A busy agent is waited for, whether or not it says when to come back."""
    if response.status < 400:
        fix = "put the address that it redirects to in the route's url"
    fix = fix or _FIXES.get(response.status, "check the route's parameters and headers, and the agent's log")
    why = _printable(response.get("warning") or response.get("reason"))
    wait = response.get("retry-after").replace(";", " ").replace("(", " ").partition(" ")[0]
    wait_s = float(wait) if wait.isdecimal() and len(wait) < 6 else 0
    return Rejected(
        f"the call was refused with {status_of(response)}{f' ({why})' if why else ''}. Fix: {fix}",
        retry_after_s=wait_s if response.status in _AT_CAPACITY else None,
    )


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, text[:200]))


# Offers and answers (RFC 3264).


class Negotiation:
    """Our description has the sections of `others`, and then the audio."""

    def __init__(self, rtp: Rtp, others: Sequence[Media], address: str, port: int, session_id: int) -> None:
        self.theirs: tuple[Media, ...] = ()
        self._rtp, self._others, self._address, self._port = rtp, tuple(others), address, port
        self._session_id, self._version = session_id, 0
        self._ours: tuple[Media, ...] = ()

    @property
    def audio(self) -> Media:
        return self.theirs[len(self._others)]

    def offer(self) -> bytes:
        return self._describe(self._rtp.offer(self._port))

    def take(self, body: bytes) -> None:
        """Takes an answer or an offer. Raises ValueError, having changed nothing."""
        if not body:
            raise ValueError("it has no SDP")
        theirs, kinds = parse_sdp(body), [*(media.kind for media in self._others), "audio"]
        if [media.kind for media in theirs[: len(kinds)]] != kinds:
            raise ValueError(f"its sections are not those of the offer ({', '.join(kinds)})")
        self._rtp.agree(theirs[len(self._others)])
        self.theirs = theirs

    def answer(self, offer: bytes) -> bytes:
        self.take(offer)
        return self._describe(self._rtp.answer(self._port))

    def _describe(self, audio: Media) -> bytes:
        refused = (replace(media, port=0, attributes=()) for media in self.theirs[len(self._others) + 1 :])
        ours = (*self._others, audio, *refused)
        self._version += ours != self._ours
        self._ours = ours
        return write_sdp(ours, self._address, self._session_id, self._version)


# One outgoing call's SIP state machine (RFC 3261, sections 12 to 15 and 17). It is told the time.

T1_S, T2_S = 0.5, 4
SILENCE_S = 4
"""A server says 100 Trying within 200 ms, so four INVITEs with no response mean that none is there."""
_TRANSACTION_S = 64 * T1_S
_MOST_FORKS, _MOST_KEPT_RESPONSES = 8, 16


class State(Enum):
    CALLING = auto()
    RINGING = auto()
    UP = auto()
    OVER = auto()


@dataclass
class _Pending:
    """A message that is sent again until it is answered."""

    send: Send
    again_s: float
    until_s: float
    wait_s: float = T1_S
    dialog: Dialog | None = None


class Signalling:
    def __init__(self, requests: Requests, media: Negotiation, answer_timeout_s: float) -> None:
        self.state = State.CALLING
        self._requests, self._media, self._answer_timeout_s = requests, media, answer_timeout_s
        self._reliable = requests.first_hop.transport != "udp"
        self._leaving = False
        self._now_s = self._started_s = 0.0
        self._invite: Message
        self._invites: dict[str, Message] = {}
        self._dialog: Dialog | None = None
        self._progress = ""
        self._acks: dict[str, Send] = {}
        self._pending: dict[tuple[str, str], _Pending] = {}
        self._responses: dict[tuple[int, str], Send] = {}
        self._their_number = -1
        self._offered_in: int | None = None
        """The re-INVITE whose ACK is to bring the answer to our offer."""

    @property
    def is_finished(self) -> bool:
        """Whether the peer is known to have let go, or never had the call."""
        return self.state is State.OVER and not any(each.dialog for each in self._pending.values())

    @property
    def wake_s(self) -> float | None:
        """When `wake` is next due."""
        times = [min(each.again_s, each.until_s) for each in self._pending.values()]
        return min(times + ([self._give_up_s] if self._awaits_answer else []), default=None)

    def call(self, now_s: float) -> list[Event]:
        self._now_s = self._started_s = now_s
        return self._send_invite()

    def hang_up(self, now_s: float) -> list[Event]:
        """In any state. A CANCEL must wait for a response to the INVITE, so it may go later."""
        self._now_s = now_s
        if self._leaving:
            return []
        self._leaving = True
        if self.state is State.UP and self._dialog:
            self.state = State.OVER
            return self._bye(self._dialog)
        return self._cancel() if self.state is State.RINGING else []

    def wake(self, now_s: float) -> list[Event]:
        self._now_s = now_s
        events: list[Event] = []
        for key, pending in list(self._pending.items()):
            if now_s >= pending.until_s:
                del self._pending[key]
            elif now_s >= pending.again_s:
                pending.wait_s = min(2 * pending.wait_s, T2_S)
                pending.again_s = now_s + pending.wait_s
                events.append(pending.send)
        if self._awaits_answer and now_s >= self._give_up_s:
            events += [self._unanswered(), *self.hang_up(now_s)]
            if not self._progress:
                self.state = State.OVER
                self._pending.clear()
        return events

    def receive(self, message: Message, now_s: float) -> list[Event]:
        self._now_s = now_s
        if message.get("call-id") != self._requests.call_id:
            return []  # For a call that had this port before.
        if message.method:
            return self._on_request(message)
        method = message.cseq[1]
        if method == "INVITE" and message.branch in self._invites:
            self._pending.pop((message.branch, method), None)
            return self._on_invite_response(self._invites[message.branch], message)
        pending = self._pending.pop((message.branch, method), None) if message.status >= 200 else None
        if pending and pending.dialog and message.status in (401, 407) and not self._requests.learn(message):
            return self._bye(pending.dialog)
        return []

    @property
    def _awaits_answer(self) -> bool:
        return self.state in (State.CALLING, State.RINGING) and not self._leaving

    @property
    def _give_up_s(self) -> float:
        return self._started_s + (self._answer_timeout_s if self._progress else SILENCE_S)

    def _unanswered(self) -> Rejected:
        if not self._progress:
            fix = "start the agent, or check the host, the port, the transport and any firewall"
            return Rejected(f"no SIP response within {SILENCE_S} s. Fix: {fix}", unreachable=True)
        cause = f"nobody answered within {self._answer_timeout_s:g} s; the last status was {self._progress}"
        return Rejected(f"{cause}. Fix: have the agent answer by itself, or raise options.answer_timeout_s")

    def _send_invite(self) -> list[Event]:
        self.state, self._invite = State.CALLING, self._requests.invite(self._media.offer())
        self._invites[self._invite.branch] = self._invite
        return self._request(self._invite)

    def _cancel(self) -> list[Event]:
        return self._request(in_transaction("CANCEL", self._invite, self._invite.get("to")))

    def _bye(self, dialog: Dialog) -> list[Event]:
        return self._request(self._requests.bye(dialog), dialog)

    def _request(self, request: Message, dialog: Dialog | None = None) -> list[Event]:
        send = Send(bytes(request), dialog.hop if dialog else None)
        again_s = float("inf") if self._reliable else self._now_s + T1_S
        pending = _Pending(send, again_s, self._now_s + _TRANSACTION_S, dialog=dialog)
        self._pending[request.branch, request.method] = pending
        return [send]

    def _on_invite_response(self, invite: Message, response: Message) -> list[Event]:
        if 200 <= response.status < 300:
            return self._on_answer(invite, response)
        is_open = invite is self._invite and self.state in (State.CALLING, State.RINGING)
        if response.status < 200:
            return self._on_progress(response) if is_open else []
        ack: list[Event] = [Send(bytes(in_transaction("ACK", invite, response.get("to"))))]
        if not is_open:
            return ack
        self.state, self._progress = State.OVER, status_of(response)
        if self._leaving:
            return ack
        if response.status not in (401, 407):
            return [*ack, rejection(response)]
        if fix := self._requests.learn(response):
            return [*ack, rejection(response, fix)]
        return ack + self._send_invite()

    def _on_progress(self, response: Message) -> list[Event]:
        was_first, self.state, self._progress = (
            self.state is State.CALLING,
            State.RINGING,
            status_of(response),
        )
        if self._leaving:
            return self._cancel() if was_first else []
        with suppress(ValueError):  # Only the final answer has to be usable.
            self._media.take(response.sdp)
            return [Agreed(early=True)]
        return []

    def _on_answer(self, invite: Message, response: Message) -> list[Event]:
        dialog = Dialog.of(invite, response)
        if dialog.tag in self._acks:
            return [self._acks[dialog.tag]]
        if len(self._acks) >= _MOST_FORKS:
            return []
        self._acks[dialog.tag] = ack = Send(bytes(self._requests.ack(invite, dialog)), dialog.hop)
        if not self._awaits_answer:  # It crossed our CANCEL, or a proxy rang two agents and both answered.
            self.state = self.state if self.state is State.UP else State.OVER
            return [ack, *self._bye(dialog)]
        self.state, self._dialog = State.UP, dialog
        try:
            if response.sdp or not self._media.theirs:
                self._media.take(response.sdp)
        except ValueError as error:
            return [ack, *self._unusable(f"answer ({status_of(response)})", error)]
        return [ack, Agreed()]

    def _unusable(self, what: str, error: ValueError) -> list[Event]:
        fix = "set options.codec to one that the agent takes, and check the agent's SDP"
        reason = f"the agent's {what} cannot be used: {error}. Fix: {fix}"
        return [Rejected(reason), *self.hang_up(self._now_s)]

    def _on_request(self, request: Message) -> list[Event]:
        (number, method), dialog = request.cseq, self._dialog
        tags = parameter(request.get("to"), "tag"), parameter(request.get("from"), "tag")
        if method == "UPDATE" and self.state is State.RINGING and tags[0] == self._requests.tag:
            return self._on_change(request)
        if not dialog or tags != (self._requests.tag, dialog.tag):
            return [] if method == "ACK" else [_plain(request, 481, "Call/Transaction Does Not Exist")]
        if method == "ACK":
            return self._on_ack(request)
        if request.cseq in self._responses:
            return [self._responses[request.cseq]]
        if number < self._their_number:
            return [_plain(request, 500, "Server Internal Error")]
        self._their_number = number
        response, *events = self._serve(request, dialog)
        assert isinstance(response, Send)
        self._responses[request.cseq] = response
        if len(self._responses) > _MOST_KEPT_RESPONSES:
            del self._responses[next(iter(self._responses))]
        if method == "INVITE":
            # Even over TCP, as a later hop may be UDP. A newer INVITE shows that the last was answered.
            again_s, until_s = self._now_s + T1_S, self._now_s + _TRANSACTION_S
            self._pending["", "ACK"] = _Pending(response, again_s, until_s)
        return [response, *events]

    def _serve(self, request: Message, dialog: Dialog) -> list[Event]:
        """The response comes first."""
        match request.method:
            case "BYE":
                self.state, reason = State.OVER, request.get("reason")[:200]
                return [_plain(request, 200, "OK"), Left(f"SIP BYE: {reason!r}" if reason else "SIP BYE")]
            case "INVITE" | "UPDATE" if self.state is State.UP:
                self._dialog = dialog.moved_by(request)
                return self._on_change(request)
            case "INVITE" | "UPDATE":
                return [_plain(request, 481, "Call/Transaction Does Not Exist")]
            case "OPTIONS" | "CANCEL":
                return [_plain(request, 200, "OK")]
            case "REFER":
                return [_plain(request, 603, "Decline"), Left("it asked to transfer the call, by SIP REFER")]
        return [_plain(request, 405, "Method Not Allowed")]

    def _on_change(self, request: Message) -> list[Event]:
        if self._offered_in is not None and (request.sdp or request.method == "INVITE"):
            return [_plain(request, 491, "Request Pending")]
        events: list[Event] = []
        body = b""
        if request.body:
            try:
                body = self._media.answer(request.sdp)
            except ValueError:
                return [_plain(request, 488, "Not Acceptable Here")]
            events.append(Agreed(early=self.state is State.RINGING))
        elif request.method == "INVITE":
            body, self._offered_in = self._media.offer(), request.cseq[0]
        response = response_to(request, 200, "OK", (self._requests.contact, ALLOW), body)
        return [Send(bytes(response), answers=True), *events]

    def _on_ack(self, ack: Message) -> list[Event]:
        last_invite = max((number for number, method in self._responses if method == "INVITE"), default=-1)
        if ack.cseq[0] >= last_invite:
            self._pending.pop(("", "ACK"), None)
        if ack.cseq[0] != self._offered_in:
            return []
        self._offered_in = None
        try:
            self._media.take(ack.sdp)
        except ValueError as error:
            return self._unusable("ACK", error)
        return [Agreed()]


def _plain(request: Message, status: int, reason: str) -> Send:
    return Send(bytes(response_to(request, status, reason, (ALLOW,))), answers=True)
