"""Twilio's voice webhook, with no I/O: what is posted, how it is signed, and what the answer means."""

import hmac
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

from orchestrator.errors import InputError
from orchestrator.plan.addresses import check_url
from orchestrator.plan.protocols.carriers import TwilioOptions
from workers.protocols.carriers import ACCOUNT_SID

_FIX = 'Fix: answer with <Response><Connect><Stream url="wss://…"/></Connect></Response>'
_FINAL_VERBS = ("Connect", "Hangup", "Redirect", "Reject")


class NoStream(Exception):
    """Says why the answer leads to no stream, and what to do about it."""


class Rejected(NoStream):
    """The agent turned this one call away."""


@dataclass(frozen=True)
class Stream:
    url: str
    parameters: dict[str, str]


def form(call_sid: str, options: TwilioOptions) -> dict[str, str]:
    return {
        "AccountSid": ACCOUNT_SID,
        "ApiVersion": "2010-04-01",
        "CallSid": call_sid,
        "CallStatus": "ringing",
        "Called": options.to_number,
        "Caller": options.from_number,
        "Direction": "inbound",
        "From": options.from_number,
        "To": options.to_number,
    }


def signature(auth_token: str, url: str, fields: Mapping[str, str]) -> str:
    """A user and password in the URL are not signed, as the agent does not see them there."""
    netloc = urlsplit(url).netloc
    signed = url.replace(netloc, netloc.rpartition("@")[2], 1)
    signed += "".join(name + fields[name] for name in sorted(fields))
    key = auth_token.encode(errors="surrogateescape")
    return b64encode(hmac.digest(key, signed.encode(), "sha1")).decode()


def read_stream(twiml: bytes) -> Stream:
    """Verbs that only play or wait, such as `<Say>`, are skipped."""
    response = _parse(twiml)
    verb = next((verb for verb in response if verb.tag in _FINAL_VERBS), None)
    if verb is None or verb.find("Stream") is None:
        _refuse_other_ways_in(response)
    if verb is not None and verb.tag in ("Hangup", "Reject"):
        raise Rejected(f"the agent's webhook answered <{verb.tag}>. Fix: see the agent's log for why")
    if verb is not None and verb.tag == "Redirect":
        raise NoStream("its TwiML has a <Redirect>, which is not followed. Fix: give that address as url")
    if verb is None or (stream := verb.find("Stream")) is None:
        if response.find("Start/Stream") is not None:
            raise NoStream(f"its TwiML has <Start><Stream>, on which the agent cannot speak. {_FIX}")
        raise NoStream(f"its TwiML connects no stream. {_FIX}")
    # Twilio takes no query here, so an agent that needs one would fail on a real call too.
    url = stream.get("url", "").partition("?")[0]
    try:
        check_url(url, ("wss", "ws"), "url")
    except InputError as error:
        raise NoStream(f"in its <Stream>, {error.problems[0].cause}. {_FIX}") from None
    named = (each for each in stream.findall("Parameter") if "name" in each.attrib)
    return Stream(url, {each.attrib["name"]: each.get("value", "") for each in named})


def _refuse_other_ways_in(response: Element) -> None:
    for verb in response:
        if verb.tag == "Dial" and verb.find("Sip") is not None:
            fix = "call the agent with protocol: sip, at the address in <Sip>"
            raise NoStream(f"its TwiML has <Dial><Sip>, which opens no stream. Fix: {fix}")
        if verb.tag == "Connect" and verb.find("ConversationRelay") is not None:
            cause = (
                "its TwiML has <ConversationRelay>, which is not supported: Twilio itself hears and speaks"
            )
            raise NoStream(f"{cause}. Fix: test the agent's words and tools with protocol: text")
        if verb.tag in _FINAL_VERBS:
            return


class _PlainTree(TreeBuilder):
    def doctype(self, name: str, pubid: str | None, system: str | None) -> None:
        """Entities could make a small answer huge."""
        raise ParseError("it has a DOCTYPE")


def _parse(twiml: bytes) -> Element:
    parser = XMLParser(target=_PlainTree())
    try:
        parser.feed(twiml.lstrip())
        root: Element = parser.close()
    except (ParseError, LookupError, ValueError) as error:
        raise NoStream(f"its answer is not TwiML ({str(error)[:100]}). {_FIX}") from None
    if root.tag != "Response":
        raise NoStream(f"its answer is not TwiML (it has no <Response>). {_FIX}")
    return root
