"""SIP calls on loopback sockets, all placed at once."""

import os
import re
import socket
import threading
from contextlib import ExitStack, contextmanager, suppress
from unittest.mock import patch

import pytest
import uvloop

from reference_agent.sip.answering import Refusal
from scenarios.record.recording import HungUp, Violation
from tests.support.sip import Answering, RtpStopwatch, order, place_all, sip_agent, stop_ms_of
from tests.support.sockets import dead_port
from workers.realtime.messages import Dropped, Failed, Finished

PORTS = range(23400, 23600)
SDP = "v=0\r\nc=IN IP4 {}\r\nm=audio {} RTP/AVP 0\r\n"


class Scripted:
    """A UDP peer that answers each method with these statuses, and notes what it gets."""

    def __init__(self, statuses, audio_host="127.0.0.1", deaf_to=0, contact_host="127.0.0.1"):
        self.methods, self.last, self.packets = [], {}, 0
        self._statuses, self._deaf_to = {"BYE": ["200 OK"]} | statuses, deaf_to
        self._sip, self._rtp = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
        self._sip.bind(("127.0.0.1", 0))
        self._rtp.bind((audio_host, 0))
        port = self._sip.getsockname()[1]
        self.url, self._contact = f"sip:agent@127.0.0.1:{port}", f"Contact: <sip:{contact_host}:{port}>"

    @contextmanager
    def serving(self):
        with self._sip, self._rtp:
            thread = threading.Thread(target=self._serve)
            thread.start()
            yield self
            self._sip.sendto(b"", self._sip.getsockname())
            thread.join()
            with suppress(BlockingIOError):
                while self._rtp.recv(2000, socket.MSG_DONTWAIT):
                    self.packets += 1

    def _serve(self):
        while (got := self._sip.recvfrom(9000))[0]:
            method = got[0].split()[0].decode()
            self.methods.append(method)
            self.last[method] = got[0].decode()
            rows = re.findall(r"^(?:Via|From|To|Call-ID|CSeq):[^\r]*", got[0].decode(), re.MULTILINE)
            for status in self._statuses.get(method, ()) if len(self.methods) > self._deaf_to else ():
                head = "\r\n".join([f"SIP/2.0 {status}", *rows, self._contact, "c: application/sdp"])
                head = head.replace(" CANCEL", " INVITE") if status.startswith("487") else head
                self._sip.sendto(f"{head}\r\n\r\n{SDP.format(*self._rtp.getsockname())}".encode(), got[1])


@pytest.fixture(scope="module")
def calls():
    callees = {}

    def answer(offer):
        name = offer.parameters["name"]
        if name == "busy":
            raise Refusal(486, "Busy Here")
        agent = RtpStopwatch(hang_up_ms=1000 if name.startswith("left") else None, replies=(b"",))
        callees[name] = callee = Answering(agent, offer)
        if name == "mute":
            agent.receive = lambda packet: []
        if name == "deaf":
            answered_by = offer.answered_by
            offer.answered_by = lambda callee, port: answered_by(callee, closed.getsockname()[1])
            callee.tick = lambda: callee.receive(b"\x80\0" + b"\xff" * 170) or []
        return callee

    cancels = {"CANCEL": ["200 OK", "487 Request Terminated"]}
    peers = {
        "ringing": Scripted({"INVITE": ["180 Ringing"], **cancels}),
        "dropped ringing": Scripted({"INVITE": ["180 Ringing"], **cancels}),
        "early": Scripted({"INVITE": ["183 Session Progress"], **cancels}),
        "lossy": Scripted({"INVITE": ["200 OK"]}, deaf_to=1),
        "garbage": Scripted({"INVITE": ["200 OK", "OK"]}),
        "nobody": Scripted({}),
        "elsewhere": Scripted({"INVITE": ["200 OK"]}, audio_host="127.0.0.2", contact_host="127.0.0.2"),
    }
    settings = {
        "SIP_PORTS": f"{PORTS[0]}-{PORTS[-1]}",
        "ALLOWED_HOSTS": "localhost",
    }
    with ExitStack() as stack:
        # A connected socket holds its port, and refuses datagrams from anywhere else.
        closed = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        closed.bind(("127.0.0.1", 0))
        closed.connect(closed.getsockname())
        url = stack.enter_context(sip_agent(answer))
        stack.enter_context(patch.dict(os.environ, {f"TALKOVER_{k}": v for k, v in settings.items()}))
        for peer in peers.values():
            stack.enter_context(peer.serving())

        def to_agent(name, url=url, **more):
            return {name: order(url, parameters={"name": name}, max_call_s=4, **more)}

        orders = (
            to_agent("udp") | to_agent("busy") | to_agent("mute") | to_agent("deaf") | to_agent("dropped")
        )
        orders |= to_agent("left") | to_agent("left tcp", f"{url};transport=tcp")
        orders |= to_agent("tcp", f"{url};transport=tcp")
        orders |= to_agent("guarded", url.replace("127.0.0.1", "localhost"), guarded=True)
        orders |= to_agent("closed", f"sip:127.0.0.1:{stack.enter_context(dead_port())};transport=tcp")
        orders |= {name: order(peer.url, max_call_s=1) for name, peer in peers.items()}
        orders["ringing"] = order(peers["ringing"].url, answer_timeout_s=1)
        orders["early"] = order(peers["early"].url, max_call_s=1, early_media=True)
        orders["elsewhere"] = order(peers["elsewhere"].url.replace("127.0.0.1", "localhost"), guarded=True)
        reports = uvloop.run(place_all(orders, {"dropped": 1, "dropped ringing": 1}))
    return reports, callees, peers, orders


@pytest.mark.parametrize("name", ["udp", "tcp", "guarded"])
def test_a_known_stop_is_measured_and_the_call_is_hung_up(calls, name):
    reports, callees, _, orders = calls

    assert stop_ms_of(reports[name].recording, orders[name]["script"]) == pytest.approx(300, abs=250)
    assert callees[name].closed == "the call ended"
    assert callees[name].offer.address[1] in PORTS[::2]


@pytest.mark.parametrize(
    ("name", "words", "unreachable"),
    [
        ("busy", "SIP 486 Busy Here", False),
        ("ringing", "within 1 s; the last status was SIP 180 Ringing", False),
        ("nobody", "no SIP response", True),
        ("closed", "connection refused", True),
        ("mute", "one-way audio: no RTP came to 127.0.0.1:23", False),
        ("deaf", "one-way audio: nothing listens at", False),
        ("elsewhere", "may not connect to 127.0.0.2", False),
    ],
)
def test_a_call_that_cannot_be_judged_says_why(calls, name, words, unreachable):
    report = calls[0][name]

    assert isinstance(report, Failed)
    assert words in report.reason
    assert "Fix: " in report.reason
    assert report.unreachable == unreachable


def test_nothing_goes_to_an_address_that_the_service_may_not_reach_and_the_call_is_hung_up(calls):
    peer = calls[2]["elsewhere"]

    assert (peer.packets, peer.methods[-2:]) == (0, ["ACK", "BYE"])


@pytest.mark.parametrize("name", ["ringing", "dropped ringing", "early"])
def test_a_call_that_was_never_answered_is_cancelled(calls, name):
    assert list(dict.fromkeys(calls[2][name].methods)) == ["INVITE", "CANCEL", "ACK"]


def test_audio_flows_before_the_answer_only_if_asked(calls):
    assert isinstance(calls[0]["early"], Finished)
    assert calls[2]["early"].packets > 40
    assert calls[2]["ringing"].packets == 0


def test_a_dropped_call_is_hung_up(calls):
    assert {type(calls[0][name]) for name in ("dropped", "dropped ringing")} == {Dropped}
    assert calls[1]["dropped"].closed == "the call ended"


def test_a_lost_invite_is_sent_again(calls):
    assert isinstance(calls[0]["lossy"], Finished)
    assert calls[2]["lossy"].methods[:2] == ["INVITE", "INVITE"]


@pytest.mark.parametrize("name", ["left", "left tcp"])
def test_the_agents_bye_is_its_hang_up(calls, name):
    (ending,) = (event for event in calls[0][name].recording.events if isinstance(event, HungUp))

    assert ending.by == "agent"
    assert ending.detail.startswith("SIP BYE")


def test_a_malformed_message_is_a_violation_in_its_own_call(calls):
    violations = [event for event in calls[0]["garbage"].recording.events if isinstance(event, Violation)]

    assert "bad SIP message" in violations[0].detail


def test_the_advertised_address_is_in_via_contact_and_sdp(monkeypatch):
    monkeypatch.setenv("TALKOVER_SIP_ADDRESS", "192.0.2.7")
    with Scripted({"INVITE": ["486 Busy Here"]}).serving() as peer:
        uvloop.run(place_all({"call": order(peer.url)}))

    for place in ("Via: SIP/2.0/UDP ", "Contact: <sip:talkover@", "c=IN IP4 "):
        assert f"{place}192.0.2.7" in peer.last["INVITE"]


def test_a_range_of_ports_that_is_used_up_is_named_and_is_free_again_after_each_call(monkeypatch):
    monkeypatch.setenv("TALKOVER_SIP_PORTS", "23700-23703")
    with Scripted({"INVITE": ["486 Busy Here"]}).serving() as peer:
        together = uvloop.run(place_all({name: order(peer.url) for name in "abc"}))
        alone = uvloop.run(place_all({"d": order(peer.url)}))

    assert any("TALKOVER_SIP_PORTS" in report.reason for report in together.values())
    assert "SIP 486" in alone["d"].reason
