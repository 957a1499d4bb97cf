"""Pipecat's protobuf frames over WebSocket, with RTVI."""

from typing import Annotated, Literal

from pydantic import Field

from orchestrator.plan.protocols.base import AnyProtocol, Options, Protocol, Wire
from orchestrator.plan.protocols.carriers import FromText


class PipecatOptions(Options):
    rate_hz: Annotated[Literal[8000, 16000, 24000], FromText] = Field(
        16000, description="The bot's `audio_in_sample_rate`. With any other, the bot hears noise."
    )


class _Pipecat(Protocol[PipecatOptions]):
    options = PipecatOptions
    max_parameter_chars = 2000

    def wire(self, options: PipecatOptions) -> Wire:
        return Wire("pcm16", min(options.rate_hz, 16000))


PROTOCOLS: dict[str, AnyProtocol] = {"pipecat": _Pipecat()}
