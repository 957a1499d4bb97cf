"""A call to a Retell agent: RTP, as for any SIP call, and beside it the text of Retell's monitor socket."""

import re
from collections.abc import Sequence
from itertools import takewhile

from orchestrator.plan.protocols.hosted import RetellOptions, found
from scenarios.record.recording import Signalled
from scenarios.record.trace import TraceEvent, Transcript
from workers.protocols.base import (
    FromAgent,
    Malformed,
    Refused,
    Setup,
    tool_call,
)
from workers.protocols.hosted.base import Request, arguments_in, bearer, cut_off, given, read_json
from workers.protocols.sip.media import Rtp

SETTLED_MS = 1000
"""An utterance grows in place, and nothing marks it as final. One that stood for this long was."""
_MAX_KEPT_CHARS = 4_000_000
# What a party chose or was set to do. The server behind the LLM socket is the agent's own.
_OWN_ENDING = re.compile(
    r"(?:agent|user)_hangup|user_requested_.*|call_transfer|transfer_.*|(?:voicemail|ivr|max_duration)_reached"
    r"|inactivity|error_llm_websocket_.*"
)


def opening_request(setup: Setup) -> Request:
    options, settings = RetellOptions.model_validate(setup.route.options), setup.settings
    is_deaf = settings.bargein is False or settings.kill_on_barge_in is False
    agent = (found(options.overrides, "agent") or {}) | given(
        interruption_sensitivity=0 if is_deaf else options.interruption_sensitivity,
        responsiveness=options.responsiveness,
        denoising_mode=options.denoising_mode,
    )
    if settings.endpointing_ms is not None:
        recogniser = {"provider": options.stt_provider, "endpointing_ms": settings.endpointing_ms}
        agent |= {"stt_mode": "custom", "custom_stt_config": recogniser}
    body = given(
        agent_id=options.agent_id,
        agent_version=options.agent_version,
        direction="inbound",
        agent_override=options.overrides | given(agent=agent),
        retell_llm_dynamic_variables=setup.route.parameters,
    )
    return Request("/v2/register-phone-call", bearer(options.api_key), body=body)


class Retell(Rtp):
    def __init__(self, setup: Setup, *, srtp: bool = False) -> None:
        super().__init__(setup, srtp=srtp)
        self._versions: dict[str, list[tuple[float, str]]] = {}
        """Of each of the caller's utterances, with when it came."""
        self._tools: dict[str, TraceEvent] = {}
        self._chars = 0
        self._lost_ms: float | None = None

    def receive(self, message: bytes, at_ms: float, *, is_text: bool) -> Sequence[FromAgent]:
        if not is_text:
            return super().receive(message, at_ms, is_text=False)
        if isinstance(body := read_json(message), Malformed):
            return self.lose_monitor(body.detail, at_ms)
        if body.get("type") == "call_ended":
            self._lost_ms = at_ms if self._lost_ms is None else self._lost_ms
            reason = {"reason": str(body.get("disconnection_reason"))[:200]}
            return [why_void(body) or Signalled(at_ms, "agent", "ended", reason)]
        items = body.get("transcripts")
        for item in items if isinstance(items, list) and self._lost_ms is None else ():
            self._note(item, at_ms)
        if self._chars > _MAX_KEPT_CHARS:
            return self.lose_monitor("it sent too much", at_ms)
        return ()

    def lose_monitor(self, why: str, at_ms: float) -> list[FromAgent]:
        if self._lost_ms is not None:
            return []
        self._lost_ms = at_ms
        return [Signalled(at_ms, "agent", "monitor lost", {"reason": why[:300]})]

    def final_trace(self, end_ms: float) -> Sequence[TraceEvent]:
        """Told only now, since an account with a hole in it would make words look lost."""
        if self._lost_ms is not None and self._lost_ms < end_ms - SETTLED_MS:
            return ()
        events = list(self._tools.values())
        for versions in self._versions.values():
            told: list[str] = []
            for (at_ms, text), following in zip(versions, [*versions[1:], None], strict=True):
                words = text.split()
                # Retell joins the caller's lines into one utterance until the agent speaks.
                bare = [word.strip(".,?!").lower() for word in words]
                known = len(list(takewhile(bool, map(str.__eq__, told, bare))))
                is_final = following is None or following[0] - at_ms >= SETTLED_MS
                if words[known:] or not words:
                    events.append(Transcript(at_ms=at_ms, text=" ".join(words[known:]), final=is_final))
                told = bare if is_final else told
        return events

    def _note(self, item: object, at_ms: float) -> None:
        match item:
            case {"id": str(id_), "role": "user", "content": str(text)} | {
                "id": str(id_),
                "role": "dtmf",
                "digit": str(text),
            }:
                versions = self._versions.setdefault(id_, [])
                if not versions or versions[-1][1] != text:
                    versions.append((at_ms, text))
                    self._chars += len(id_) + len(text) + 100
            case {"id": str(id_), "role": "tool_call_invocation", "name": str(name), **rest}:
                if id_ not in self._tools and not rest.get("is_state_transition"):
                    self._tools[id_] = event = tool_call(at_ms, name, arguments_in(rest.get("arguments")))
                    self._chars += len(id_) + len(event.model_dump_json())


def why_void(body: object) -> Refused | None:
    """For a message of the monitor that says that Retell itself ended the call."""
    match body:
        case {"type": "call_ended", "disconnection_reason": str(why)} if not _OWN_ENDING.fullmatch(why):
            return cut_off(repr(why))
    return None
