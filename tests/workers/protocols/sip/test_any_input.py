"""Whatever a peer sends is read or refused, and never breaks us. FUZZ_EXAMPLES makes a longer search."""

import os
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.plan.protocols.sip import SipOptions
from reference_agent.sip.answering import Offer, Refusal, read
from reference_agent.sip.rtp import RtpEnd
from tests.support.scripts import script_of
from tests.support.sip import rtp
from tests.support.virtual import setup
from workers.protocols.base import Audio
from workers.protocols.sip.media import Rtp
from workers.protocols.sip.messages import Framer, parse_message
from workers.protocols.sip.requests import Requests
from workers.protocols.sip.sdp import Media, parse_sdp, write_sdp
from workers.protocols.sip.signalling import Negotiation, Send, Signalling

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=int(os.environ.get("FUZZ_EXAMPLES", 100))
)
SETUP = setup(script_of("interrupt"), protocol="sip", url="sip:agent@192.0.2.9")
PIECES = [
    b"",
    b"\r\n",
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    "²".encode(),
    b"9" * 5000,
    b"-1",
    *(bytes([c]) for c in b' :;,"<>\\=/'),
]
EDITS = st.lists(
    st.tuples(st.integers(0, 999), st.integers(0, 12), st.sampled_from(PIECES) | st.binary(max_size=4)),
    max_size=3,
)


def edited(data, edits):
    for place, length, piece in edits:
        at = place * len(data) // 1000
        data = data[:at] + piece + data[at + length :]
    return data


def ringing():
    requests = Requests(SETUP.route, SipOptions(username="a", password="b"), "192.0.2.1", 5060, "e")
    machine = Signalling(requests, Negotiation(Rtp(SETUP), (), "192.0.2.1", 6000, 1), 30)
    return machine, machine.call(0)[0].data


def peers_messages():
    invite = parse_message(ringing()[1])
    rest = f"Call-ID: {invite.get('call-id')}\r\nContact: <sip:b@192.0.2.9>\r\nRecord-Route: <sip:p;lr>\r\n"
    rest += 'WWW-Authenticate: Digest realm="r", nonce="n", qop="auth"\r\nRetry-After: 5\r\n'
    rest += f"Content-Type: application/sdp\r\n\r\n{invite.body.decode()}"
    via, ours, theirs = f"Via: {invite.get('via')}", invite.get("from"), "<sip:b@192.0.2.9>;tag=b"
    for status in (100, 183, 200, 200, 401, 486):
        head = f"SIP/2.0 {status} X\r\n{via}\r\nFrom: {ours}\r\nTo: {theirs}\r\nCSeq: 1 INVITE\r\n"
        yield (head + rest).encode()
    for method in ("INVITE", "ACK", "UPDATE", "BYE", "REFER"):
        head = f"{method} sip:a SIP/2.0\r\n{via}\r\nf: {theirs}\r\nt: {ours}\r\nCSeq: 1 {method}\r\n"
        yield (head + rest).encode()


@seeded
@given(st.lists(st.tuples(st.sampled_from(list(peers_messages())), EDITS), max_size=6))
def test_after_any_messages_all_that_we_send_is_well_formed_and_the_timers_run_out(messages):
    machine, _ = ringing()
    events = []
    for data, edits in messages:
        try:
            message = parse_message(edited(data, edits))
        except ValueError:
            continue
        events += machine.receive(message, 1)
    events += machine.hang_up(2) + machine.wake(100)

    assert machine.wake_s is None
    for data in (event.data for event in events if isinstance(event, Send)):
        assert bytes(parse_message(data)).count(b"\n") == data.count(b"\r\n")


@seeded
@given(st.lists(st.integers(1, 700), min_size=1, max_size=40))
def test_a_tcp_stream_gives_the_same_messages_however_it_is_cut(sizes):
    message = ringing()[1]
    stream, framer, found = b"\r\n\r\n".join([message] * 3), Framer(), []
    for size in [*sizes, len(stream)]:
        found, stream = found + framer.feed(stream[:size]), stream[size:]

    assert found == [message] * 3


@pytest.mark.parametrize("data", [b"x" * 70_000, b"SIP/2.0 200 OK\r\nl: 70000\r\n\r\n"], ids=["head", "body"])
def test_a_message_past_the_limit_is_refused_at_once(data):
    with pytest.raises(ValueError, match="longer than 65,535"):
        Framer().feed(data)


@seeded
@given(EDITS)
def test_a_description_that_is_read_means_the_same_when_written_again(edits):
    sections = [Media("application", 9, "TCP/MRCPv2", ("1",), (("setup", "active"),)), Rtp(SETUP).offer(6000)]
    try:
        first = parse_sdp(edited(write_sdp(sections, "192.0.2.1", 1, 1), edits))
    except ValueError:
        return
    again = parse_sdp(write_sdp(first, "192.0.2.1", 1, 1))

    assert [(m.kind, m.port, m.formats, m.direction) for m in again] == [
        (m.kind, m.port, m.formats, m.direction) for m in first
    ]


@seeded
@given(EDITS)
def test_the_reference_agent_takes_a_spoilt_offer_or_refuses_it(edits):
    with suppress(Refusal):
        if invite := read(edited(ringing()[1], edits)):
            assert 0 < Offer(invite, "127.0.0.1").address[1] < 2**16


PACKETS = st.builds(
    lambda flags, packet: bytes([flags]) + packet[1:],
    st.sampled_from([0x80] * 6 + [0x81, 0x90, 0xA0, 0xBF, 0x40]),
    st.builds(
        rtp,
        st.integers(-3, 8) | st.integers(0, 2**16),
        st.integers(-800, 1600) | st.integers(0, 2**32),
        st.binary(max_size=200),
        kind=st.sampled_from([0, 0, 9, 9, 13, 101, 200]),
        ssrc=st.integers(1, 2),
    ),
)


@seeded
@given(st.sampled_from(["g711-ulaw", "g722"]), st.lists(PACKETS | st.binary(max_size=16), max_size=12))
def test_any_packets_play_near_their_arrival_or_not_at_all(codec, packets):
    ours = Rtp(setup(SETUP.script, protocol="sip", wire_codec=codec))
    theirs = RtpEnd(codec, 9 if codec == "g722" else 0)
    for number, packet in enumerate(packets):
        at_ms = 1000 + 20 * number
        for event in [*ours.receive(packet, at_ms, is_text=False), *ours.tick(at_ms)]:
            assert not isinstance(event, Audio) or at_ms - 130 <= event.at_ms <= at_ms + 200
        assert sum(map(len, theirs.hear(packet))) <= 8000 * 3
