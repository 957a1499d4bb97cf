import pytest
from twilio.request_validator import RequestValidator

from workers.protocols.twiml import NoStream, Stream, read_stream, signature

CONNECT = '<Connect><Stream url="wss://a.example/ws"/></Connect>'


def test_a_password_in_the_url_is_left_out_of_what_is_signed():
    form = {"To": "+1", "CallSid": "CA1", "Called": "é"}

    signed = signature("token", "https://me:pw@a.example:8443/voice?x=1", form)

    assert RequestValidator("token").validate("https://a.example:8443/voice?x=1", form, signed)


def test_the_streams_query_is_dropped_as_twilio_drops_it():
    twiml = '\n<?xml version="1.0"?><Response><Pause/>' + CONNECT.replace("/ws", "/ws?k=v") + "</Response>"

    assert read_stream(twiml.encode()) == Stream("wss://a.example/ws", {})


@pytest.mark.parametrize(
    ("twiml", "named"),
    [
        ("", "not TwiML"),
        ("<html/>", "no <Response>"),
        ('<?xml version="1.0" encoding="nope"?><Response/>', "not TwiML"),
        ('<!DOCTYPE r [<!ENTITY a "aa">]><Response>&a;</Response>', "DOCTYPE"),
        ("<Response><Say>Hello</Say></Response>", "connects no stream"),
        ("<Response><Connect><Room/></Connect></Response>", "connects no stream"),
        (f"<Response>{CONNECT.replace('Connect', 'Start')}</Response>", "cannot speak"),
        ("<Response><Dial><Sip>sip:a@b</Sip></Dial></Response>", "<Dial><Sip>"),
        ("<Response><Dial><Sip>sip:a@b</Sip></Dial><Hangup/></Response>", "<Dial><Sip>"),
        ("<Response><Connect><ConversationRelay/></Connect></Response>", "not supported"),
        (f"<Response><Hangup/>{CONNECT}</Response>", "<Hangup>"),
        (f"<Response><Redirect>/next</Redirect>{CONNECT}</Response>", "not followed"),
        (f"<Response>{CONNECT.replace('wss', 'file')}</Response>", "does not start with wss://"),
        (f"<Response>{CONNECT.replace('example', 'example:99999')}</Response>", "no valid host and port"),
        (f"<Response>{CONNECT.replace('/ws', '/&#10;X: y')}</Response>", "control character"),
    ],
)
def test_twiml_that_leads_to_no_stream_is_refused_with_a_fix(twiml, named):
    with pytest.raises(NoStream, match=f"{named}.*Fix: "):
        read_stream(twiml.encode())
