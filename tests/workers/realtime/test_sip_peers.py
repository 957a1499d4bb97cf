"""Calls to baresip and SIPp, directly and through Kamailio, and what tshark makes of our packets.

baresip covers all three codecs, keys, and TLS with SRTP. SIPp covers UDP, TCP, early media, re-INVITE and
UPDATE, and Kamailio covers digest authentication and Record-Route. Outside these tests, Asterisk relayed
eight calls to the reference agent, over UDP and over TLS with SRTP.
"""

import os
import struct
import subprocess
from contextlib import ExitStack
from pathlib import Path
from tempfile import mkdtemp
from unittest.mock import patch

import numpy as np
import pytest
import trustme
import uvloop

from orchestrator.plan.protocols.sip import SipOptions
from scenarios.record.recording import HungUp, Violation
from tests.support.scripts import script_of
from tests.support.sip import order, place_all
from tests.support.sip_peers import PASSWORD, baresip, echoing_sipp, in_own_network, kamailio, program, sipp
from tests.support.virtual import setup
from workers.protocols.sip.media import Rtp
from workers.protocols.sip.requests import Dialog, Requests, in_transaction
from workers.protocols.sip.signalling import Negotiation
from workers.realtime.messages import Finished

CHANGES = Path(__file__).with_name("sipp_changes.xml")
KEY = [{"do": "cut-in", "press": "7", "prompt": "greeting", "at": {"into_ms": 300}}]
TONES_HZ = {"PCMU": 440, "PCMA": 1000, "G722": 5000}
TURN = [{"do": "take-turn", "say": "Hello there"}, {"do": "cut-in", "say": "Wait"}]


def call_the_peers(folder):
    """Gives each call's report, each peer's log, and each SIPp's exit code."""
    with ExitStack() as stack:

        def run(peer, *options):
            return stack.enter_context(peer(Path(mkdtemp(dir=folder)), *options))

        md5, sha = run(kamailio, "proxy", "MD5"), run(kamailio, "www", "SHA-256")
        peers = {codec: run(baresip, codec, tone_hz) for codec, tone_hz in TONES_HZ.items()}
        peers |= {"echo": run(echoing_sipp), "echo tcp": run(echoing_sipp, "-t", "t1")}
        peers |= {name: run(sipp, "-sf", CHANGES) for name in ("changes", "changes by proxy")}
        authority = trustme.CA()
        authority.cert_pem.write_to_path(folder / "ca.pem")
        stack.enter_context(patch.dict(os.environ, SSL_CERT_FILE=str(folder / "ca.pem")))
        certificates = {
            "tls": authority.issue_cert("127.0.0.1"),
            "another name": authority.issue_cert("pbx.example"),
            "unknown authority": trustme.CA().issue_cert("127.0.0.1"),
        }
        peers |= {name: run(baresip, "PCMU", 700, each) for name, each in certificates.items()}

        def by_tls(name, form="sip:agent@127.0.0.1:{};transport=tls", offset=1, **more):
            return order(form.format(peers[name].port + offset), max_call_s=3, audible_dbfs=-45, **more)

        def through(proxy, username, transport="udp", password=PASSWORD):
            address = f"sip:127.0.0.1:{proxy.port};transport={transport}"
            return {"proxy": address, "username": username, "password": password}

        def to(name, suffix="", **more):
            return order(peers[name].url + suffix, **{"max_call_s": 3} | more)

        changes = {"parameters": {"endpointing_ms": "700"}, "early_media": True, "max_call_s": 10}
        talk = {"steps": TURN, "greets": False}
        orders = {
            "PCMU": to("PCMU", steps=KEY, audible_dbfs=-45),
            "PCMA": to("PCMA", codec="g711-alaw", **through(md5, "alice")),
            "G722": to("G722", codec="g722", **through(sha, "bob", "tcp")),
            "echo": to("echo", **talk),
            "echo tcp": to("echo tcp", ";transport=tcp", **talk),
            "changes": to("changes", **changes, **talk),
            "changes by proxy": to("changes by proxy", **changes, **talk, **through(md5, "carol")),
            "wrong password": to("PCMU", **through(md5, "dave", password="wrong")),
            "no password": to("PCMU", proxy=f"sip:127.0.0.1:{sha.port}"),
            "no such user": order(peers["PCMA"].url.replace("agent", "nobody")),
            "tls": by_tls("tls", steps=KEY),
            "another name": by_tls("another name"),
            "unknown authority": by_tls("unknown authority", "sips:agent@127.0.0.1:{}"),
            "no srtp": by_tls("tls", srtp=False),
            "no tls": by_tls("another name", offset=0),
        }
        reports = uvloop.run(place_all(orders))
        codes = {
            name: peers[name].process.wait(30)
            for name in peers.keys() - TONES_HZ.keys() - certificates.keys()
        }
        return reports, {name: peer.log for name, peer in (peers | {"md5": md5, "sha": sha}).items()}, codes


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    return in_own_network(call_the_peers, tmp_path_factory.mktemp("peers"))


def recording_of(calls, name):
    report = calls[0][name]
    assert isinstance(report, Finished), f"{report}\n{calls[1][name]}"
    assert not [event for event in report.recording.events if isinstance(event, Violation)]
    return report.recording


@pytest.mark.parametrize("codec", TONES_HZ)
def test_baresips_tone_is_heard_at_its_pitch_and_the_call_is_hung_up(calls, codec):
    recording = recording_of(calls, codec)
    peak = np.abs(np.fft.rfft(recording.agent)).argmax()

    assert peak * recording.rate_hz / len(recording.agent) == pytest.approx(TONES_HZ[codec], abs=20)
    assert "terminated" in calls[1][codec]


def test_baresip_reads_one_key(calls):
    assert calls[1]["PCMU"].count("'7' (end=1)") == 1


def test_baresip_is_heard_and_hears_us_over_tls_with_srtp(calls):
    recording, log = recording_of(calls, "tls"), calls[1]["tls"]
    peak = np.abs(np.fft.rfft(recording.agent)).argmax()

    assert peak * recording.rate_hz / len(recording.agent) == pytest.approx(700, abs=20)
    assert "SRTP is Enabled (cryptosuite=AES_CM_128_HMAC_SHA1_80)" in log
    assert log.count("'7' (end=1)") == 1
    assert "terminated" in log


@pytest.mark.parametrize(("proxy", "user"), [("md5", "alice"), ("sha", "bob")])
def test_kamailio_takes_our_digest_and_routes_the_ack_and_the_bye(calls, proxy, user):
    assert f"routed ACK {user}" in calls[1][proxy]
    assert f"routed BYE {user}" in calls[1][proxy]


@pytest.mark.parametrize(
    ("name", "status", "fix"),
    [
        ("wrong password", "SIP 407", "the password's secret"),
        ("no password", "SIP 401", "give options.username"),
        ("no such user", "SIP 404", "check the user"),
        ("another name", "certificate is not trusted (IP address mismatch", "the name in its certificate"),
        ("unknown authority", "certificate is not trusted (unable to get local issuer", "SSL_CERT_FILE"),
        ("no srtp", "SIP 4", "options.srtp"),
        ("no tls", "TLS", "port"),
    ],
)
def test_a_real_refusal_is_named(calls, name, status, fix):
    assert status in calls[0][name].reason
    assert fix in calls[0][name].reason


@pytest.mark.parametrize("name", ["echo", "echo tcp"])
def test_sipp_echoes_what_the_caller_said(calls, name):
    recording = recording_of(calls, name)
    said, heard = (np.sum(track.astype(float) ** 2) for track in (recording.caller, recording.agent))

    assert said > 0
    assert heard == pytest.approx(said, rel=0.5)
    assert calls[2][name] == 0, calls[1][name]


@pytest.mark.parametrize("name", ["changes", "changes by proxy"])
def test_sipp_is_content_with_early_media_a_reinvite_an_update_and_its_own_bye(calls, name):
    ending = recording_of(calls, name).events[-1]

    assert calls[2][name] == 0, calls[1][name]
    assert ending == HungUp(ending.at_ms, "agent", "SIP BYE")


def pcap(datagrams):
    """Of bare IPv4 packets, from (port, payload)."""
    data = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 101)
    for number, (port, payload) in enumerate(datagrams):
        ip = struct.pack("!BBHIBBH4s4s", 0x45, 0, 28 + len(payload), 0, 64, 17, 0, *[b"\x7f\0\0\1"] * 2)
        packet = ip + struct.pack("!HHHH", port, port, 8 + len(payload), 0) + payload
        data += struct.pack("<IIII", number, 0, len(packet), len(packet)) + packet
    return data


def test_tshark_finds_no_fault_and_follows_the_sdp_to_our_audio_and_keys():
    call = setup(script_of("dtmf"), protocol="sip", url="sip:a@127.0.0.1", parameters={"faults": "none"})
    ours = Rtp(call)
    requests = Requests(call.route, SipOptions(proxy="sip:127.0.0.1"), "127.0.0.1", 5060, "entropy")
    invite = requests.invite(Negotiation(ours, (), "127.0.0.1", 6000, 1).offer())
    dialog = Dialog("<sip:a@127.0.0.1>;tag=b", "sip:a@127.0.0.1", ("<sip:127.0.0.1;lr>",))
    packets = [*ours.audio(b"\xff" * 160), *ours.key("#")]
    last = (
        in_transaction("CANCEL", invite, invite.get("to")),
        requests.ack(invite, dialog),
        requests.bye(dialog),
    )
    capture = pcap(
        [(5060, bytes(invite)), *((6000, each) for each in packets), *((5060, bytes(m)) for m in last)]
    )

    fields = (
        "sip.Method",
        "sdp.media.port",
        "rtp.p_type",
        "rtpevent.event_id",
        "_ws.malformed",
        "_ws.expert.severity",
    )
    command = [program("tshark"), "-n", "-r", "-", "-T", "fields", *(f"-e{field}" for field in fields)]
    rows = (
        subprocess.run(command, input=capture, capture_output=True, check=True).stdout.decode().splitlines()
    )
    note = str(0x400000)  # The severity of "this header is not one that I know".
    assert [row.replace(note, "").split() for row in rows] == [
        ["INVITE", "6000"],
        ["0"],
        ["101", "11"],
        ["CANCEL"],
        ["ACK"],
        ["BYE"],
    ]
