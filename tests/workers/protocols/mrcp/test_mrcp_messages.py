from contextlib import suppress
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reference_agent.speech.wire import read_request
from workers.protocols.mrcp.listener import srgs, words_in
from workers.protocols.mrcp.messages import Framer, MessageError, channel_of, parse, request

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
CHANNEL = "Channel-Identifier:A1@speechrecog"


def framed(start, *headers, body=b""):
    rest = "\r\n".join([start, *headers, "", ""]).encode() + body
    return b"MRCP/2.0 %05d %s" % (len(rest) + 15, rest)


RESULT = b'<result><interpretation><input mode="speech">four seven</input></interpretation></result>'
SAMPLES = [
    framed("3 200 COMPLETE", CHANNEL, "Active-Request-Id-List: 1, 2"),
    framed("START-OF-INPUT 4 IN-PROGRESS", CHANNEL, "Proxy-Sync-Id:98"),
    framed("RECOGNITION-COMPLETE 4 COMPLETE", CHANNEL, f"Content-Length:{len(RESULT)}", body=RESULT),
]


@st.composite
def spoilt(draw, samples):
    data = draw(st.sampled_from(samples))
    pieces = st.sampled_from([b"\r\n", b"\n", b":", b" ", b"\xff", b"9" * 30, b"<", b"&", "²".encode()])
    for _ in range(draw(st.integers(1, 4))):
        at, cut = draw(st.integers(0, len(data))), draw(st.integers(0, 6))
        data = data[:at] + draw(pieces | st.binary(min_size=cut, max_size=cut)) + data[at + cut :]
    return data


def test_a_request_is_written_as_the_rfc_counts_it():
    written = request("BARGE-IN-OCCURRED", 3, {"Channel-Identifier": "A1@speechsynth"})

    assert written == b"MRCP/2.0 70 BARGE-IN-OCCURRED 3\r\nChannel-Identifier:A1@speechsynth\r\n\r\n"
    assert channel_of(written) == "A1@speechsynth"


def test_the_length_counts_its_own_digits_across_each_power_of_ten():
    for size in (*range(1100), *range(9900, 10_000)):
        written = request("SPEAK", 1, {"A": "é"}, b"x" * size)

        assert int(written.split()[1]) == len(written)


@seeded
@given(st.integers(0, 2**32 - 1), st.binary(min_size=1, max_size=300), st.sampled_from([200, 407]))
def test_each_end_reads_what_the_other_wrote(id_, body, status):
    written, answers = request("SPEAK", id_, {"Channel-Identifier": "A1@speechsynth"}, body), []
    read = read_request(written, answers.append)
    read.respond(status, "PENDING")
    read.event("SPEAK-COMPLETE", "COMPLETE", {"Completion-Cause": "001 barge-in"}, body)
    response, event = map(parse, answers)

    assert (read.method, read.id, read.body) == ("SPEAK", id_, body)
    assert (response.request_id, response.status, response.state) == (id_, status, "PENDING")
    assert (event.event, event.cause, event.body) == ("SPEAK-COMPLETE", 1, body)


def test_headers_may_be_folded_repeated_and_in_any_case():
    ids = "ACTIVE-request-id-list :1,\r\n\t2", "Active-Request-Id-List:  3"

    assert parse(framed("9 200 COMPLETE", CHANNEL, *ids)).active_ids == [1, 2, 3]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (framed("SPEAK 1", CHANNEL), "neither a response nor an event"),
        (framed("1 200 DONE", CHANNEL), "neither a response nor an event"),
        (framed("1 200 COMPLETE"), "no Channel-Identifier"),
        (framed("1 200 COMPLETE", CHANNEL, "Proxy-Sync-Id:1\nKill-On-Barge-In:false"), "not a header"),
        (framed("1 200 COMPLETE", CHANNEL, "Content-Length:3", body=b"four"), "Content-Length"),
        (framed("1 200 COMPLETE", CHANNEL, *["A:b"] * 100), "more than 100 headers"),
        (SAMPLES[0] + b" ", "length"),
    ],
)
def test_a_broken_message_is_refused_with_the_cause(data, cause):
    with pytest.raises(MessageError, match=cause):
        parse(data)


@seeded
@given(st.lists(st.sampled_from(SAMPLES), max_size=5), st.integers(1, 200))
def test_messages_come_out_whole_however_the_stream_is_cut(messages, size):
    stream, framer = b"".join(messages), Framer()

    assert [m for at in range(0, len(stream), size) for m in framer.feed(stream[at : at + size])] == messages


@pytest.mark.parametrize("data", [b"HTTP/1.1 400 No\r\n", b"MRCP/2.0 0 ", b"MRCP/2.0 999999999 ", b"\0" * 40])
def test_a_stream_that_cannot_be_framed_is_refused_without_waiting_for_more(data):
    with pytest.raises(MessageError):
        list(Framer().feed(data))


@seeded
@given(spoilt(SAMPLES))
def test_a_spoilt_message_is_read_or_refused_and_nothing_else(data):
    with suppress(MessageError):
        for piece in Framer().feed(data):
            message = parse(piece)
            assert message.cause is None or message.cause < 1000
            assert not any(char in value for value in message.headers.values() for char in "\r\n\0")


@pytest.mark.parametrize(
    "namespace", ["", "urn:ietf:params:xml:ns:mrcpv2", "http://www.ietf.org/xml/ns/mrcpv2"]
)
@pytest.mark.parametrize(
    ("inside", "words"),
    [
        ("<instance>47</instance><input>\n  four   seven </input>", "four seven"),
        ("<input><input>four</input><input>seven</input></input>", "four seven"),
        ("<instance><city>Zürich</city></instance><input/>", "Zürich"),
        ("<instance/><input><nomatch>floor</nomatch></input>", ""),
        ("<input><noinput/></input>", ""),
    ],
)
def test_the_best_interpretation_gives_the_words(namespace, inside, words):
    worse = "<interpretation><input>worse</input></interpretation>"
    result = f'\n<result xmlns="{namespace}"><interpretation>{inside}</interpretation>{worse}</result>\r\n'

    assert words_in(result.encode()) == words


@pytest.mark.parametrize(
    "result",
    [
        b"four seven",
        b"<html/>",
        b'<?xml version="1.0" encoding="nothing"?><result/>',
        b'<!DOCTYPE r [<!ENTITY a "aaaa">]><result>&a;</result>',
    ],
)
def test_a_result_that_is_not_plain_nlsml_is_refused(result):
    with pytest.raises(MessageError, match="a result"):
        words_in(result)


@seeded
@given(spoilt([RESULT]))
def test_a_spoilt_result_is_read_or_refused_and_nothing_else(data):
    with suppress(MessageError):
        assert "\n" not in words_in(data)


@seeded
@given(st.text(st.characters(categories=("L", "N", "P", "S", "Zs")), max_size=40))
def test_any_words_survive_a_result_and_leave_a_grammar_well_formed(text):
    result = RESULT.replace(b"four seven", escape(text).encode())

    assert words_in(result) == " ".join(text.split())
    assert len(ElementTree.fromstring(srgs([f"say {text}"], "en-US")).findall(".//{*}item")) == 1
