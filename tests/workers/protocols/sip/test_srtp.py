"""SRTP on virtual time, against an agent that reads our key from the SDP. baresip is in test_sip_peers.py."""

import re
from base64 import b64decode, b64encode
from dataclasses import replace
from hashlib import sha256
from itertools import count

import pytest
from pylibsrtp import Policy, Session

from tests.support.scripts import script_of
from tests.support.sip import CUT_IN, RULES, RtpStopwatch, rtp, stop_ms_of
from tests.support.virtual import converse, setup
from workers.protocols.base import Audio
from workers.protocols.sip.media import Rtp
from workers.protocols.sip.signalling import Negotiation

SCRIPT = script_of("interrupt", steps=CUT_IN)
KEY, OTHER_KEY = bytes(range(30)), bytes(range(1, 31))
SUITE = "AES_CM_128_HMAC_SHA1_80"


def sdp(key=KEY, *, proto="RTP/SAVP", tag=1, suite=SUITE, more=""):
    crypto = f"a=crypto:{tag} {suite} inline:{b64encode(key).decode()}{more}"
    return f"v=0\r\nc=IN IP4 127.0.0.1\r\nm=audio 4002 {proto} 0\r\n{crypto}\r\n".encode()


def offered():
    dialect = Rtp(setup(SCRIPT, protocol="sip"), srtp=True)
    return dialect, Negotiation(dialect, (), "127.0.0.1", 4000, 1)


def key_in(body):
    return b64decode(re.search(rb"inline:(\S+)", body)[1])


def sender(key):
    return Session(Policy(key=key, ssrc_type=Policy.SSRC_ANY_OUTBOUND))


def call_to_agent_with(key, copies=1):
    dialect, media = offered()
    inbound, outbound = (
        Session(Policy(key=key_in(media.offer()), ssrc_type=Policy.SSRC_ANY_INBOUND)),
        sender(key),
    )
    media.take(sdp(more="|2^31"))

    class Encrypting(RtpStopwatch):
        def receive(self, packet):
            return [*map(outbound.protect, super().receive(inbound.unprotect(packet)))] * copies

    return converse(Encrypting(stop_ms=333), SCRIPT, RULES, dialect=dialect)


@pytest.mark.parametrize("copies", [1, 3])
def test_a_known_stop_is_measured_through_srtp_though_packets_repeat_and_their_numbers_wrap(copies):
    call = call_to_agent_with(KEY, copies)

    assert call.refusal is None
    assert stop_ms_of(call.recording(), SCRIPT) == pytest.approx(333, abs=10)


def test_audio_under_a_wrong_key_is_an_error_within_two_seconds_and_is_never_played():
    call = call_to_agent_with(OTHER_KEY)

    assert "does not fit the SRTP key" in call.refusal.reason
    assert call.ending.at_ms < 2000
    assert not call.recording().agent.any()


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        (sdp(proto="RTP/AVP"), "options.srtp asks for RTP/SAVP"),
        (sdp(KEY[:20]), "no valid SRTP key"),
        (sdp(suite="AES_CM_128_HMAC_SHA1_32"), "no valid SRTP key"),
        (sdp(more=" UNENCRYPTED_SRTP"), "no valid SRTP key"),
    ],
)
def test_an_answer_that_would_weaken_or_break_the_encryption_is_refused(answer, told):
    with pytest.raises(ValueError, match=told):
        offered()[1].take(answer)


def test_a_new_offer_may_change_the_agents_key_and_is_answered_under_its_tag():
    dialect, media = offered()
    ours = key_in(media.offer())
    media.take(sdp())

    answer = media.answer(sdp(OTHER_KEY, tag=7))

    assert f"a=crypto:7 {SUITE}".encode() in answer
    assert key_in(answer) == ours != key_in(offered()[1].offer())
    heard = dialect.receive(sender(OTHER_KEY).protect(rtp(1, 0, b"\x10" * 160)), 0, is_text=False)
    assert [type(each) for each in heard] == [Audio]


def test_an_agent_that_misses_our_first_second_can_still_decrypt_the_rest():
    # This id would start the sequence just short of its wrap.
    id_ = next(each for each in map(str, count()) if sha256(each.encode()).digest()[:2] == b"\xff\xf0")
    dialect = Rtp(replace(setup(SCRIPT, protocol="sip"), id=id_), srtp=True)
    key = key_in(Negotiation(dialect, (), "127.0.0.1", 4000, 1).offer())

    *_, (last,) = (dialect.audio(b"\x55" * 160) for _ in range(50))

    inbound = Session(Policy(key=key, ssrc_type=Policy.SSRC_ANY_INBOUND))
    assert inbound.unprotect(bytes(last))[12:] == b"\x55" * 160
