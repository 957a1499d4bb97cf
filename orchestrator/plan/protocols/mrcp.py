"""MRCPv2 speech servers, to which we are the IVR platform as well as the caller."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field, field_validator

from orchestrator.plan.protocols.base import AnyProtocol
from orchestrator.plan.protocols.sip import OverSip, SipOptions, over_tls
from orchestrator.problems import refusal
from orchestrator.spec import Route
from presets.model import BadValue
from scenarios.script.model import Scenario
from scenarios.script.steps import CutIn, Resume, Text

# No prompt has a pause, a word that a caller might use as a hotword, or an end within reach of a cut-in.
_GREETING = (
    "Thank you for calling the Riverside Clinic where I can help you book or change an appointment today."
)
_REPLY = (
    "I can book a new appointment for you or move one that you already have and I can look up an order "
    "from our pharmacy or take a payment and tell you all about the doctors and nurses here."
)
_QUEUED = (
    "Please arrive about ten minutes early so that we have enough time to check all of your details.",
    "There is free parking behind the building.",
    "You must bring your insurance card with you.",
)
_OF_THE_DIALOGUE = {
    "recovers": "what the reply says",
    "fresh-reply": "whether an outdated reply is dropped",
    "history": "the conversation's history",
    "settles": "what is made of a partial transcript",
    "state": "the states that an agent reports",
    "acts": "tool calls",
    "speakable": "the reply's wording",
    "forbidden": "tool calls",
}


def _fits_a_header(text: str) -> str:
    if not text.isprintable():
        raise BadValue("this holds a line break or another control character", "remove it")
    return text


class MrcpOptions(SipOptions):
    greeting: Text = Field(
        _GREETING, description="The first prompt, as text or SSML, in place of talkover's own."
    )
    reply: Text = Field(
        _REPLY, description="The answer to every turn. Keep it near 11 s, without pauses or hotwords."
    )
    queued: tuple[Text, ...] = Field(
        _QUEUED, min_length=2, max_length=10, description="Prompts to queue. The last cannot be interrupted."
    )
    grammar: str | None = Field(
        None, description="SRGS XML or a URI, in place of a grammar of the caller's lines."
    )
    language: str = Field(
        "en-US", pattern=r"^[A-Za-z]{2,8}(-[A-Za-z0-9]{1,8}){0,4}$", description="Sent as `Speech-Language`."
    )
    voice: Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_fits_a_header)] | None = Field(
        None, description="Sent as `Voice-Name`."
    )
    sensitivity: float | None = Field(None, ge=0, le=1, description="Sent as `Sensitivity-Level`.")
    incomplete_timeout_ms: int | None = Field(
        None,
        ge=1,
        le=10_000,
        description="Sent as `Speech-Incomplete-Timeout`, in place of `endpointing_ms`.",
    )

    @field_validator("grammar")
    @classmethod
    def _is_srgs_or_a_uri(cls, text: str | None) -> str | None:
        text = text and text.strip()
        if text is None or text.startswith("<") or re.fullmatch(r"[A-Za-z][\w+.-]+:[!-~]+", text, re.ASCII):
            return text
        fix = (
            "write the grammar's XML here, or a URI that the server knows, such as builtin:speech/transcribe"
        )
        raise BadValue("this is neither an SRGS grammar nor a URI", fix)


class Mrcp(OverSip[MrcpOptions]):
    options = MrcpOptions
    native_settings = frozenset({"bargeintype", "bargein", "kill_on_barge_in", "endpointing_ms"})

    def check_route(self, route: Route, options: MrcpOptions, field: str) -> None:
        super().check_route(route, options, field)
        if over_tls(route.url, options):
            raise refusal(field, "MRCPv2 over TLS is not supported", "use sip:, over UDP or TCP")

    def why_not_scenario(self, scenario: Scenario) -> str | None:
        judged = [
            _OF_THE_DIALOGUE[name] for name in (scenario.check, *scenario.also) if name in _OF_THE_DIALOGUE
        ]
        for step in scenario.steps:
            if isinstance(step, CutIn) and step.protected:
                judged.append("what becomes of input over a protected prompt")
            elif isinstance(step, Resume):
                judged.append("what becomes of input while a reply is prepared")
        if not judged:
            return None
        return f"judges {judged[0]}, which is up to talkover's own platform and not the speech server"


PROTOCOLS: dict[str, AnyProtocol] = {"mrcp": Mrcp()}
