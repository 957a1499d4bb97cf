"""A call to a Vapi assistant on its WebSocket transport: binary frames are audio, and text frames JSON."""

import re
from collections.abc import Sequence
from typing import Any

from orchestrator.plan.protocols.hosted import VapiOptions, found
from scenarios.record.recording import Samples, Signalled
from scenarios.record.trace import PromptEnded, PromptStarted, Signal, State, TraceEvent, Transcript
from workers.protocols.base import (
    Audio,
    Binary,
    Clear,
    Dialect,
    FromAgent,
    Malformed,
    Refused,
    Setup,
    Traced,
    tool_call,
)
from workers.protocols.hosted.base import (
    Line,
    Request,
    arguments_in,
    bearer,
    cut_off,
    given,
    read_json,
    unless_clean,
)

_CLIENT_MESSAGES = ("speech-update", "status-update", "tool-calls", "transcript", "user-interrupted")
_WAITS = ("onPunctuationSeconds", "onNoPunctuationSeconds", "onNumberSeconds")
_USUAL_WAIT_S = 0.4
# Vapi has hundreds of other reasons, and none is something that the assistant chose or was set to do.
_OWN_ENDING = re.compile(
    r"assistant-(?:ended|forwarded|said)-.*|call\.(?:ending|forwarding)\..*"
    r"|exceeded-max-duration|silence-timed-out|voicemail"
)


def opening_request(setup: Setup) -> Request:
    options = VapiOptions.model_validate(setup.route.options)
    start, stop = (found(options.overrides, name) or {} for name in ("startSpeakingPlan", "stopSpeakingPlan"))
    start = start | given(waitSeconds=options.wait_seconds)
    if setup.settings.endpointing_ms is not None:
        wait_s = setup.settings.endpointing_ms / 1000
        # Vapi's least wait before a reply would hide a shorter threshold.
        least = {"waitSeconds": wait_s} if wait_s < _USUAL_WAIT_S else {}
        start = least | start | {"transcriptionEndpointingPlan": dict.fromkeys(_WAITS, wait_s)}
    stop = stop | given(
        numWords=0 if options.voice_seconds is not None else options.num_words,
        voiceSeconds=options.voice_seconds,
        backoffSeconds=options.backoff_seconds,
    )
    overrides = options.overrides | given(
        startSpeakingPlan=start,
        stopSpeakingPlan=stop,
        variableValues=setup.route.parameters,
        clientMessages=list(_CLIENT_MESSAGES),
    )
    audio = {"format": "pcm_s16le", "container": "raw", "sampleRate": options.rate_hz}
    transport = {"provider": "vapi.websocket", "audioFormat": audio}
    body = {"assistantId": options.assistant_id, "transport": transport, "assistantOverrides": overrides}
    return Request("/call", bearer(options.api_key), body=body)


class Vapi(Dialect):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._line = Line(setup.route.rate_hz, VapiOptions.model_validate(setup.route.options).rate_hz)
        self._prompts = 0
        self._is_speaking = self._was_cut = self._has_hung_up = False

    def encode(self, frames: Samples) -> Sequence[bytes]:
        return [row.tobytes() for row in frames]

    def opening(self) -> Sequence[bytes]:
        return ()

    def audio(self, payload: bytes) -> Sequence[bytes]:
        return [Binary(self._line.encode(payload))]

    def closing(self) -> Sequence[bytes]:
        return [b'{"type":"end-call"}']

    def receive(self, message: bytes, at_ms: float, *, is_text: bool) -> Sequence[FromAgent]:
        if not is_text:
            samples = self._line.decode(message)
            return [Audio(samples)] if len(samples) else []
        if isinstance(body := read_json(message), Malformed):
            return [body]
        match body:
            case {"type": "user-interrupted"}:
                # Vapi does not document how far ahead it sends audio, so whatever is waiting is dropped.
                self._line.restart()
                is_new, self._was_cut = self._is_speaking and not self._was_cut, True
                return [Clear(), Traced(Signal(type="barge_in", at_ms=at_ms))] if is_new else [Clear()]
            case {"type": "status-update", "status": "ended", "endedReason": str(why)}:
                if not _OWN_ENDING.fullmatch(why):
                    return [cut_off(repr(why))]
                self._has_hung_up = True
                return [Signalled(at_ms, "agent", "ended", {"reason": why[:200]})]
        return [*map(Traced, self._read_account(body, at_ms))]

    def dropped(self, detail: str) -> Refused | None:
        return None if self._has_hung_up else unless_clean(detail)

    def _read_account(self, body: dict[str, Any], at_ms: float) -> list[TraceEvent]:
        """The end of the caller's speech is left out: it is the detector's, and would pass for the turn's."""
        match body:
            case {"role": "user", "transcript": str(text), "transcriptType": "partial" | "final" as kind}:
                return [Transcript(at_ms=at_ms, text=text, final=kind == "final")]
            case {"type": "speech-update", "role": "user", "status": "started"}:
                return [Signal(type="speech_started", at_ms=at_ms)]
            case {"type": "speech-update", "role": "assistant", "status": "started"} if not self._is_speaking:
                self._prompts, self._is_speaking, self._was_cut = self._prompts + 1, True, False
                return [
                    PromptStarted(at_ms=at_ms, id=str(self._prompts)),
                    State(at_ms=at_ms, state="speaking"),
                ]
            case {"type": "speech-update", "role": "assistant", "status": "stopped"} if self._is_speaking:
                self._is_speaking = False
                ended = PromptEnded(at_ms=at_ms, id=str(self._prompts), interrupted=self._was_cut or None)
                return [ended, State(at_ms=at_ms, state="listening")]
            case {"type": "tool-calls", "toolCallList": list(calls)}:
                named = (
                    (found(each, "function", "name"), found(each, "function", "arguments")) for each in calls
                )
                return [
                    tool_call(at_ms, name, arguments_in(it)) for name, it in named if isinstance(name, str)
                ]
        return []
