"""The IVR platform that calls a speech server: it greets, relays barge-in, and answers every turn."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from orchestrator.plan.protocols.mrcp import MrcpOptions
from scenarios.record.trace import PromptEnded, PromptStarted, Signal
from scenarios.script.steps import CutIn, TakeTurn
from scenarios.timeline.sounds import amplitude, window_rms
from scenarios.timeline.tolerances import SAME_UTTERANCE_MS
from workers.protocols.base import Audio, FromAgent, Malformed, Refused, Setup
from workers.protocols.mrcp.listener import MATCHED, NORMAL_CAUSES, Listener, Mode
from workers.protocols.mrcp.messages import (
    RECOGNIZER,
    SYNTHESIZER,
    Channels,
    Message,
    MessageError,
    Sent,
    parse,
)
from workers.protocols.sip.media import Rtp

# The platform's use of the synthesizer.

_BY_BARGE_IN = 1


@dataclass(frozen=True)
class Prompt:
    text: str
    killable: bool
    bargein: bool
    """Whether the platform takes input that is made over it."""


class Prompter:
    def __init__(self, channels: Channels, headers: Mapping[str, str]) -> None:
        self._channels, self._headers = channels, headers
        self._queue: dict[int, Prompt] = {}
        """What should yet be heard. A barge-in empties it, whatever the server then does."""
        self._started: set[int] = set()

    @property
    def playing(self) -> Prompt | None:
        return next(iter(self._queue.values()), None)

    def say(self, prompts: Sequence[Prompt]) -> None:
        for prompt in prompts:
            is_ssml = prompt.text.startswith(("<speak", "<?xml"))
            headers = {
                "Kill-On-Barge-In": str(prompt.killable).lower(),
                **self._headers,
                "Content-Type": "application/ssml+xml" if is_ssml else "text/plain",
            }
            self._queue[self._channels.send(SYNTHESIZER, "SPEAK", headers, prompt.text.encode())] = prompt

    def barge_in(self, cause: Message) -> None:
        """Sent over a prompt that may not be killed too: it is for the server to play on."""
        if not (prompt := self.playing):
            return
        sync = cause.headers.get("proxy-sync-id")
        self._channels.send(SYNTHESIZER, "BARGE-IN-OCCURRED", {"Proxy-Sync-Id": sync} if sync else {})
        if prompt.killable:
            self._channels.trace(Signal(type="barge_in", at_ms=self._channels.now_ms))
            self._queue.clear()

    def receive(self, method: str, message: Message) -> None:
        id_ = message.request_id
        if method == "BARGE-IN-OCCURRED":
            for killed in message.active_ids:
                self._end(killed, interrupted=True)
        elif message.event == "SPEAK-COMPLETE":
            self._end(id_, interrupted=message.cause == _BY_BARGE_IN)
            self._start(next(iter(self._queue), None))
        elif method == "SPEAK" and message.state == "IN-PROGRESS":
            self._start(id_)
        elif method == "SPEAK" and message.state == "COMPLETE":
            self._end(id_, interrupted=False)

    def _start(self, id_: int | None) -> None:
        if id_ in self._queue and id_ not in self._started:
            self._started.add(id_)
            prompt, now_ms = self._queue[id_], self._channels.now_ms
            self._channels.trace(
                PromptStarted(at_ms=now_ms, id=str(id_), text=prompt.text, bargein=prompt.bargein)
            )

    def _end(self, id_: int, *, interrupted: bool) -> None:
        # A server that has both resources may kill the queue without waiting to be told.
        if self._queue.pop(id_, None) and interrupted:
            self._queue.clear()
        if id_ in self._started:
            self._started.remove(id_)
            self._channels.trace(
                PromptEnded(at_ms=self._channels.now_ms, id=str(id_), interrupted=interrupted)
            )


# The IVR platform: greets, relays barge-in, and answers every turn. It has no socket and no clock.

# RTP has no "clear", so only silence parts a reply from the prompt before it, and shows what outlives a stop.
_PAUSE_MS = SAME_UTTERANCE_MS + 200
_LONGEST_PAUSE_MS = 6000
# Time for the result of a hotword said as the prompt ends, and less than the caller waits to speak.
_LINGER_MS = 1000
_ANSWER_WITHIN_S, _SPEAK_WITHIN_S = 8, 11
# If one of these fails, the call can show nothing. The others may cross an event, or are under test.
_FIXES = {
    "SET-PARAMS": "check the route's parameters",
    "DEFINE-GRAMMAR": "check options.grammar and options.language",
    "RECOGNIZE": "check options.grammar and options.language, and that the server has the mode and timeouts",
    "SPEAK": "check options.voice and options.language",
}
_SPOKEN_CAUSES = (None, 0, 1, 7)


class Platform:
    def __init__(self, setup: Setup, identifiers: Mapping[str, str]) -> None:
        self._script, self._parameters, settings = setup.script, setup.route.parameters, setup.settings
        self._options = options = MrcpOptions.model_validate(setup.route.options)
        self._hotword = settings.bargeintype == "hotword"
        self._bargein = settings.bargein is not False
        self._kills = self._bargein and settings.kill_on_barge_in is not False
        self._channels = Channels(identifiers)
        voice = {"Voice-Name": options.voice} if options.voice else {}
        self._prompter = Prompter(self._channels, {"Speech-Language": options.language, **voice})
        self._listener = Listener(self._channels, options, settings.endpointing_ms)
        self._greeting = [self._prompt(options.greeting)] if self._script.greets else []
        self._reply: list[Prompt] = []
        self._cut_in = False
        self._prompted_ms = self._idle_ms = self._audible_ms = float("-inf")

    def heard_audio(self, at_ms: float) -> None:
        """The synthesizer is audible now."""
        self._audible_ms = at_ms

    def tick(self, at_ms: float) -> list[FromAgent]:
        channels, prompter = self._channels, self._prompter
        channels.now_ms = at_ms
        if not channels.sent:
            self._open()
        if stall := self._stall(at_ms):
            return [Refused(f"the speech server {stall}")]
        if prompter.playing:
            self._prompted_ms = at_ms
        elif self._greeting and self._listener.is_open and not channels.is_busy(SYNTHESIZER):
            prompter.say(self._greeting)
            self._greeting = []
        elif self._reply and self._has_paused(at_ms) and not self._listener.has_input:
            prompter.say(self._reply)
            self._reply, self._cut_in = [], False
        if self._prompted_ms < at_ms:
            self._idle_ms = at_ms
        prompt = prompter.playing or next(iter(self._greeting), None)
        self._listener.listen(self._mode(prompt), awaits_caller=not (prompt or self._reply))
        return channels.take()

    def receive(self, data: bytes, at_ms: float) -> list[FromAgent]:
        channels = self._channels
        channels.now_ms = at_ms
        try:
            message = parse(data)
            if not (sent := channels.received(message)):
                raise MessageError(
                    f"a message about request {message.request_id}, which its channel never had"
                )
            if _has_failed(sent, message):
                return [*channels.take(), _refusal(sent, message)]
            self._take(sent, message)
        except MessageError as error:
            return [*channels.take(), Malformed(f"the speech server sent {error}")]
        return channels.take()

    def _open(self) -> None:
        if self._parameters:
            pairs = ";".join(f"{name}={_quoted(value)}" for name, value in self._parameters.items())
            for resource in (SYNTHESIZER, RECOGNIZER):
                self._channels.send(resource, "SET-PARAMS", {"Vendor-Specific-Parameters": pairs})
        self._listener.define_grammars(self._script, hotword=self._hotword)

    def _stall(self, at_ms: float) -> str | None:
        for sent in self._channels.unanswered.values():
            if at_ms - sent.at_ms > _ANSWER_WITHIN_S * 1000 and sent.method != "BARGE-IN-OCCURRED":
                return f"did not answer {sent.method} within {_ANSWER_WITHIN_S} s. Fix: see its log"
        if self._prompter.playing and at_ms - max(self._idle_ms, self._audible_ms) > _SPEAK_WITHIN_S * 1000:
            fix = "see its log, and check that its RTP can reach us"
            return f"gave neither audio nor SPEAK-COMPLETE for {_SPEAK_WITHIN_S} s. Fix: {fix}"
        return None

    def _take(self, sent: Sent, message: Message) -> None:
        if sent.resource == SYNTHESIZER:
            self._prompter.receive(sent.method, message)
        elif message.event == "START-OF-INPUT":
            if self._listener.input_started(message):
                self._barge_in(message)
        elif sent.method == "RECOGNIZE" and message.state == "COMPLETE":
            began = self._listener.has_input
            if self._listener.completed(message):
                # A hotword has no START-OF-INPUT.
                if not began and message.cause in MATCHED:
                    self._barge_in(message)
                self._reply = [self._prompt(self._options.reply)] if self._cut_in else self._answer()

    def _barge_in(self, cause: Message) -> None:
        self._cut_in |= self._prompter.playing is not None
        self._prompter.barge_in(cause)

    def _answer(self) -> list[Prompt]:
        """To a turn taken in silence. It ignores the words, so a mishearing cannot derail a script."""
        for step in self._script.steps:
            if isinstance(step, CutIn) and step.queued:
                *first, last = self._options.queued
                return [*map(self._prompt, first), Prompt(last, killable=False, bargein=False)]
            if isinstance(step, TakeTurn) and step.expect.reply_has:
                return [self._prompt(" ".join(step.expect.reply_has))]
        return [self._prompt(self._options.reply)]

    def _prompt(self, text: str) -> Prompt:
        return Prompt(text, self._kills, self._bargein)

    def _mode(self, prompt: Prompt | None) -> Mode:
        if prompt and not self._bargein:
            return Mode.DISCARDING
        if self._listener.mode is Mode.HOTWORD and self._channels.now_ms - self._prompted_ms < _LINGER_MS:
            return Mode.HOTWORD
        return Mode.HOTWORD if prompt and self._hotword else Mode.NORMAL

    def _has_paused(self, at_ms: float) -> bool:
        quiet_ms = at_ms - max(self._prompted_ms, self._audible_ms)
        return quiet_ms >= _PAUSE_MS or at_ms - self._prompted_ms >= _LONGEST_PAUSE_MS


def _has_failed(sent: Sent, message: Message) -> bool:
    if sent.method not in _FIXES:
        return False
    if message.status is not None and message.status >= 300:
        return True
    normal = {"SPEAK": _SPOKEN_CAUSES, "RECOGNIZE": NORMAL_CAUSES}.get(sent.method)
    return normal is not None and message.state == "COMPLETE" and message.cause not in normal


def _refusal(sent: Sent, message: Message) -> Refused:
    told = (message.headers.get(name, "")[:100] for name in ("completion-cause", "completion-reason"))
    why = ", ".join(filter(None, (f"status {message.status}" if message.status else "", *told)))
    cause = f"the speech server failed {sent.method} ({why or 'it gave no Completion-Cause'})"
    return Refused(f"{cause}. Fix: {_FIXES[sent.method]}")


def _quoted(value: str) -> str:
    if re.fullmatch(r"[\w.+-]+", value, re.ASCII):
        return value
    return '"' + re.sub(r'["\\]', r"\\\g<0>", value) + '"'


# A call to a speech server: MRCPv2 messages are its text channel, and RTP its binary one.

MEDIA_ID = "1"
_AUDIBLE = amplitude(-45)


class Mrcp(Rtp):
    audio_attributes = (("mid", MEDIA_ID),)
    signals_apart = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._platform: Platform

    def use_channels(self, identifiers: Mapping[str, str]) -> None:
        """Comes before the call starts, with each resource's channel from the SDP answer."""
        self._platform = Platform(self.setup, identifiers)

    def receive(self, message: bytes, at_ms: float, *, is_text: bool) -> Sequence[FromAgent]:
        if is_text:
            return self._platform.receive(message, at_ms)
        return self._listened_to(super().receive(message, at_ms, is_text=False), at_ms)

    def tick(self, at_ms: float) -> Sequence[FromAgent]:
        return [*self._listened_to(super().tick(at_ms), at_ms), *self._platform.tick(at_ms)]

    def _listened_to(self, events: Sequence[FromAgent], at_ms: float) -> Sequence[FromAgent]:
        for event in events:
            if isinstance(event, Audio) and window_rms(event.samples, len(event.samples))[0] > _AUDIBLE:
                self._platform.heard_audio(at_ms)
        return events
