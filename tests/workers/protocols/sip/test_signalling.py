"""The caller's SIP state machine, against messages written out here."""

import hashlib
import re

import pytest

from orchestrator.plan.protocols.sip import SipOptions
from tests.support.scripts import script_of
from tests.support.virtual import setup
from workers.protocols.sip.media import Rtp
from workers.protocols.sip.messages import parse_message
from workers.protocols.sip.requests import Requests, read_challenges
from workers.protocols.sip.signalling import Agreed, Left, Negotiation, Rejected, Send, Signalling

URL = "sip:agent@pbx.example"
CONTACT = "Contact: <sip:agent@192.0.2.9:5070>"
LOGIN = {"username": "alice", "password": "s3cret"}


def sdp(port=4000, formats="0 101", *more):
    lines = ["v=0", "o=- 1 1 IN IP4 192.0.2.9", "s=-", "c=IN IP4 192.0.2.9", "t=0 0"]
    return "\r\n".join(
        [*lines, f"m=audio {port} RTP/AVP {formats}", "a=rtpmap:101 telephone-event/8000", *more]
    )


class Phone:
    def __init__(self, url=URL, route=None, **options):
        call = setup(script_of("interrupt"), protocol="sip", url=url, **route or {})
        self.media = Negotiation(Rtp(call), (), "192.0.2.1", 6000, 1)
        requests = Requests(call.route, SipOptions(**options), "192.0.2.1", 5062, "entropy")
        self.machine, self.now_s = Signalling(requests, self.media, 30), 0
        self.invite = self.take(self.machine.call(0))[0]

    def take(self, events):
        """Gives the messages sent, and keeps the rest."""
        self.told = [event for event in events if not isinstance(event, Send)]
        self.hops = [event.hop for event in events if isinstance(event, Send)]
        return [parse_message(event.data) for event in events if isinstance(event, Send)]

    def gets(self, *lines, body=""):
        text = "\r\n".join([*lines, *(["Content-Type: application/sdp"] if body else []), "", body])
        return self.take(self.machine.receive(parse_message(text.encode()), self.now_s))

    def respond(self, request, status, *rows, body="", tag="b"):
        copied = [f"{name}: {request.get(name)}" for name in ("via", "from", "call-id", "cseq")]
        return self.gets(f"SIP/2.0 {status}", *copied, f"t: <{URL}>;tag={tag}", *rows, body=body)

    def answer(self, *rows, **more):
        return self.respond(self.invite, "200 OK", CONTACT, *rows, **{"body": sdp()} | more)

    def ask(self, method, number, *rows, body="", tag="b"):
        own = [f"f: <{URL}>;tag={tag}", f"t: {self.invite.get('from')}", f"i: {self.invite.get('call-id')}"]
        start = f"{method} sip:talkover@192.0.2.1:5062 SIP/2.0"
        via = f"v: SIP/2.0/UDP 192.0.2.9;branch=z9hG4bK{number}"
        return self.gets(start, via, *own, f"CSeq: {number} {method}", *rows, body=body)

    def hang_up(self):
        return self.take(self.machine.hang_up(self.now_s))

    def wait(self, until_s):
        """When each message was sent meanwhile."""
        sent = []
        while (wake_s := self.machine.wake_s) is not None and wake_s <= until_s:
            self.now_s = wake_s
            sent += [(wake_s, each.method or each.status) for each in self.take(self.machine.wake(wake_s))]
        return sent


@pytest.fixture
def up():
    phone = Phone()
    phone.answer()
    return phone


def test_settings_travel_in_x_headers_and_headers_as_they_are():
    route = {"parameters": {"faults": "a,b", "X-Mode": "é"}, "headers": {"User-to-User": "00ff"}}
    invite = Phone(route=route, caller_id="+15550100").invite

    assert [invite.get(name) for name in ("x-faults", "x-mode", "user-to-user")] == ["a,b", "é", "00ff"]
    assert invite.get("from").startswith("<sip:+15550100@")


def test_an_invite_is_sent_again_at_doubling_intervals_and_then_nobody_is_there():
    phone = Phone()

    assert phone.wait(60) == [(0.5, "INVITE"), (1.5, "INVITE"), (3.5, "INVITE")]
    assert phone.told[0].unreachable
    assert phone.machine.is_finished


def test_nothing_is_sent_again_over_tcp():
    assert Phone(f"{URL};transport=tcp").wait(60) == []


def test_a_call_that_rings_too_long_is_cancelled_and_names_its_last_status():
    phone = Phone()
    phone.respond(phone.invite, "180 Ringing")

    assert phone.wait(30) == [(30, "CANCEL")]
    assert "SIP 180 Ringing" in phone.told[0].reason
    assert not phone.machine.is_finished
    (ack,) = phone.respond(phone.invite, "487 Request Terminated")
    assert (ack.method, ack.branch, phone.told) == ("ACK", phone.invite.branch, [])
    assert phone.machine.is_finished


def test_a_cancel_waits_for_the_first_response():
    phone = Phone()

    assert phone.hang_up() == []
    (cancel,) = phone.respond(phone.invite, "100 Trying")
    assert (cancel.cseq, cancel.branch, cancel.get("to")) == ((1, "CANCEL"), phone.invite.branch, f"<{URL}>")


def test_an_answer_that_crosses_the_cancel_is_hung_up():
    phone = Phone()
    phone.respond(phone.invite, "180 Ringing")
    phone.hang_up()

    assert [each.method for each in phone.answer()] == ["ACK", "BYE"]


def test_a_second_agent_that_answers_a_forked_call_is_hung_up(up):
    ack, bye = up.answer(tag="other")

    assert (ack.method, bye.method, bye.get("to")) == ("ACK", "BYE", f"<{URL}>;tag=other")
    assert up.hang_up()[0].get("to") == f"<{URL}>;tag=b"


@pytest.mark.parametrize("status", ["302 Moved Temporarily", "404 Not Found", "603 Decline"])
def test_a_refusal_is_acknowledged_each_time_and_named_once(status):
    phone = Phone()

    ack = phone.respond(phone.invite, status)
    assert f"SIP {status}. Fix: " in phone.told[0].reason
    assert phone.told[0].retry_after_s is None
    assert (phone.respond(phone.invite, status), phone.told) == (ack, [])


@pytest.mark.parametrize("status", ["486 Busy Here", "503 Service Unavailable", "600 Busy Everywhere"])
@pytest.mark.parametrize(("headers", "wait_s"), [(["Retry-After: 12 (overload)"], 12), ([], 0)])
def test_a_busy_agent_is_waited_for_whether_or_not_it_says_how_long(status, headers, wait_s):
    phone = Phone()
    phone.respond(phone.invite, status, *headers)

    assert f"SIP {status}. Fix: " in phone.told[0].reason
    assert phone.told[0].retry_after_s == wait_s


def test_requests_in_the_dialog_take_the_recorded_route_backwards():
    phone = Phone(proxy="sip:edge.example")
    (ack,) = phone.answer('Record-Route: <sip:c;lr>, "B, inc" <sip:b;lr=on>', "Record-Route: <sip:a;lr>")
    (bye,) = phone.hang_up()

    assert phone.invite.items("route") == ["<sip:edge.example;lr>"]
    assert ack.items("route") == bye.items("route") == ["<sip:a;lr>", '"B, inc" <sip:b;lr=on>', "<sip:c;lr>"]
    assert (bye.uri, phone.hops) == ("sip:agent@192.0.2.9:5070", ["sip:a;lr"])
    assert (ack.cseq, bye.cseq) == ((1, "ACK"), (2, "BYE"))
    assert ack.branch != phone.invite.branch


def test_a_strict_router_gets_its_own_address_as_the_request_uri():
    (ack,) = Phone().answer("Record-Route: <sip:old.example>")

    assert (ack.uri, ack.items("route")) == ("sip:old.example", ["<sip:agent@192.0.2.9:5070>"])


def test_a_recorded_route_that_is_no_uri_is_left_out():
    (ack,) = Phone().answer("Record-Route: <>, <sip:pé r>")

    assert (ack.uri, ack.items("route")) == ("sip:agent@192.0.2.9:5070", [])


def test_each_repeated_answer_gets_the_same_ack():
    phone = Phone()

    assert phone.answer() == phone.answer()
    assert phone.told == []


def test_a_bye_is_sent_again_until_it_is_answered(up):
    (bye,) = up.hang_up()

    assert [at_s for at_s, _ in up.wait(12)] == [0.5, 1.5, 3.5, 7.5, 11.5]
    assert not up.machine.is_finished
    up.respond(bye, "200 OK")
    assert up.machine.is_finished


@pytest.mark.parametrize(
    ("algorithm", "response"),
    [
        ("MD5", "8ca523f5e9506fed4657c9700eebdbec"),
        ("SHA-256", "753927fa0e85d155564e2e272a28d1802ca10daf4496794697cf8db5856cb6c1"),
    ],
)
def test_digests_are_those_of_rfc_7616(algorithm, response):
    nonce, cnonce = (
        "7ypf/xlj9XXwfDPEoM4URrv/xwf94BcCAzFZH4GiTo0v",
        "f2/wE4q74E6zIJEtWaHKaf5wv/H5QzzpXusqGemxURZJ",
    )
    row = (
        f'Digest realm="http-auth@example.org", qop="auth, auth-int", algorithm={algorithm}, nonce="{nonce}"'
    )
    unknown = row.replace(algorithm, "SHA-1")
    (challenge,) = read_challenges(["Basic realm=x", unknown, row]).values()

    assert f'response="{response}"' in challenge.answer(
        "Mufasa", "Circle of Life", "GET", "/dir/index.html", cnonce
    )


def test_a_proxy_and_then_the_agent_may_each_ask_for_credentials():
    phone = Phone(**LOGIN)
    _, second = phone.respond(phone.invite, "407 Auth", 'Proxy-Authenticate: Digest realm="p", nonce="n"')
    _, phone.invite = phone.respond(
        second, "401 Auth", 'WWW-Authenticate: Digest realm="a",nonce="m",opaque="o"'
    )
    (ack,) = phone.answer()

    def md5(text):
        return hashlib.md5(text.encode()).hexdigest()

    assert md5(f"{md5('alice:p:s3cret')}:n:{md5(f'INVITE:{URL}')}") in phone.invite.get("proxy-authorization")
    assert 'opaque="o"' in phone.invite.get("authorization")
    assert (ack.cseq, ack.get("authorization")) == ((3, "ACK"), phone.invite.get("authorization"))


@pytest.mark.parametrize(("stale", "tries"), [("false", 2), ("true", 6)])
def test_challenges_do_not_go_on_for_ever(stale, tries):
    phone = Phone(**LOGIN)
    sent, row = [phone.invite], f'WWW-Authenticate: Digest realm="a", nonce="n", stale={stale}'
    while not phone.told:
        sent += phone.respond(sent[-1], "401 Unauthorized", row)[1:]

    assert len(sent) == tries
    assert re.search("SIP 401 Unauthorized.*password", phone.told[0].reason)


def test_a_bye_that_is_challenged_is_sent_with_credentials():
    phone = Phone(**LOGIN)
    phone.answer()
    (bye,) = phone.respond(phone.hang_up()[0], "407 Auth", 'Proxy-Authenticate: Digest realm="p", nonce="n"')

    assert (bye.cseq, bool(bye.get("proxy-authorization"))) == ((3, "BYE"), True)


def test_early_media_stand_if_the_answer_has_no_sdp():
    phone = Phone()
    phone.respond(phone.invite, "183 Session Progress", body=sdp(4444))
    assert phone.told == [Agreed(early=True)]
    phone.answer(body="")
    assert (phone.told, phone.media.audio.port) == ([Agreed()], 4444)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("", "no SDP"),
        (sdp(0), "refuses the audio"),
        (sdp(4000, "8"), "does not take g711-ulaw"),
        ("x", "v=0"),
    ],
)
def test_an_answer_that_cannot_be_used_is_named_and_hung_up(body, cause):
    phone = Phone()

    assert [each.method for each in phone.answer(body=body)] == ["ACK", "BYE"]
    assert isinstance(phone.told[0], Rejected)
    assert cause in phone.told[0].reason


@pytest.mark.parametrize("method", ["INVITE", "UPDATE"])
def test_a_new_offer_moves_the_audio_and_the_version_rises_only_with_a_change(up, method):
    (moved,) = up.ask(method, 1, "Contact: <sip:new@192.0.2.10>", body=sdp(5000))
    assert (moved.body, up.told, up.media.audio.port) == (up.invite.body, [Agreed()], 5000)

    (held,) = up.ask(method, 2, body=sdp(5000, "0 101", "a=sendonly", "m=video 5002 RTP/AVP 31"))
    assert {b"o=- 1 2 IN IP4 192.0.2.1", b"a=recvonly", b"m=video 0 RTP/AVP 31"} <= set(
        held.body.splitlines()
    )
    assert up.hang_up()[0].uri == "sip:new@192.0.2.10"


def test_a_reinvite_without_sdp_gets_our_offer_until_its_ack_brings_the_answer(up):
    (offer,) = up.ask("INVITE", 1)

    assert offer.body == up.invite.body
    assert up.ask("INVITE", 1) == [offer]
    assert up.wait(1) == [(0.5, 200)]
    assert up.ask("UPDATE", 2, body=sdp())[0].status == 491
    up.ask("ACK", 1, body=sdp(5000))
    assert (up.media.audio.port, up.wait(60)) == (5000, [])


def test_an_offer_without_our_codec_is_refused_and_changes_nothing(up):
    assert up.ask("INVITE", 1, body=sdp(5000, "18"))[0].status == 488
    assert up.media.audio.port == 4000


def test_the_agents_bye_ends_the_call_with_no_bye_of_ours(up):
    assert up.ask("BYE", 1, tag="stranger")[0].status == 481
    assert (up.ask("BYE", 1)[0].status, up.told) == (200, [Left("SIP BYE")])
    assert up.hang_up() == []
    assert up.machine.is_finished


def test_other_requests_are_answered_and_a_transfer_ends_the_call(up):
    statuses = [
        up.ask(method, n)[0].status for n, method in enumerate(["OPTIONS", "UPDATE", "INFO", "REFER"])
    ]

    assert statuses == [200, 200, 405, 603]
    assert "transfer" in up.told[0].detail
    assert up.hang_up()[0].method == "BYE"
