"""The platform's use of the synthesizer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scenarios.trace import PromptEnded, PromptStarted, Signal
from workers.protocols.mrcp.channels import SYNTHESIZER, Channels
from workers.protocols.mrcp.messages import Message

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
