"""Plain PCM over WebSocket, for agents that follow no carrier and no framework."""

from typing import Annotated, Literal

from pydantic import Field

from orchestrator.plan.protocols.base import AnyProtocol, Options, Protocol, Wire
from orchestrator.plan.protocols.carriers import FromText
from orchestrator.problems import child, refusal
from orchestrator.spec import Route

_Rate = Annotated[Literal[8000, 16000, 24000, 48000], FromText]


class PcmOptions(Options):
    rate_hz: _Rate = Field(16000, description="The caller's rate.")
    output_rate_hz: _Rate | None = Field(None, description="The agent's rate, if it differs.")
    audio_only: bool = Field(False, description="Send no text frames, and so no parameters or key presses.")

    @property
    def agent_rate_hz(self) -> int:
        return self.output_rate_hz or self.rate_hz


class Pcm(Protocol[PcmOptions]):
    options = PcmOptions

    def wire(self, options: PcmOptions) -> Wire:
        return Wire("pcm16", min(options.rate_hz, 16000))

    def check_route(self, route: Route, options: PcmOptions, field: str) -> None:
        if options.audio_only and route.parameters:
            cause = "they go in the start message, which audio_only leaves out"
            raise refusal(child(field, "parameters"), cause, "put them in the url's query, or in headers")

    def why_no_keys(self, options: PcmOptions) -> str | None:
        return "with audio_only there is no message for one" if options.audio_only else None


PROTOCOLS: dict[str, AnyProtocol] = {"pcm": Pcm()}
