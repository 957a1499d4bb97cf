# /// script
# requires-python = ">=3.11"
# dependencies = [
#     "pipecat-ai[tracing,websocket]==1.15.0",
#     "fastapi==0.168.4",
#     "opentelemetry-exporter-otlp-proto-http==1.46.1",
#     "talkover-client",
#     "uvicorn==0.58.0",
# ]
#
# [tool.uv.sources]
# talkover-client = { path = "../clients/python", editable = true }
# ///
"""A Pipecat phone bot that exports OpenTelemetry spans, with delays that each call chooses.

    OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:8766 uv run --script traced_bot.py --port 8765

The pipeline, turn taking, tracing and exporter are the real ones. The services are scripted: the
recogniser always hears the same words, the model waits `llm_ms` before its first token, and the voice waits
`tts_ms` before it hums, in two chunks or, with `voice: whole`, in one. The bot prints when each delay began
and ended, one JSON object a line. A call may also choose the `reply`, and with a `trace_url` it is traced.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It reports usage by default, and reads this when imported.

import argparse
import asyncio
import json
import sys
import time
from collections.abc import AsyncGenerator
from dataclasses import fields

import numpy as np
import uvicorn
from fastapi import FastAPI, WebSocket
from loguru import logger
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from pipecat.audio.vad.vad_analyzer import VADAnalyzer, VADState
from pipecat.frames.frames import (
    Frame,
    LLMContextFrame,
    LLMFullResponseEndFrame,
    LLMFullResponseStartFrame,
    LLMTextFrame,
    TranscriptionFrame,
    TTSAudioRawFrame,
    TTSSpeakFrame,
    VADUserStoppedSpeakingFrame,
)
from pipecat.observers.user_bot_latency_observer import UserBotLatencyObserver
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.processors.frame_processor import FrameDirection
from pipecat.serializers.twilio import TwilioFrameSerializer
from pipecat.services.llm_service import LLMService
from pipecat.services.settings import LLMSettings, STTSettings, TTSSettings
from pipecat.services.stt_service import STTService
from pipecat.services.tts_service import TTSService
from pipecat.transports.websocket.fastapi import FastAPIWebsocketParams, FastAPIWebsocketTransport
from pipecat.turns.user_start import VADUserTurnStartStrategy
from pipecat.turns.user_stop import SpeechTimeoutUserTurnStopStrategy
from pipecat.turns.user_turn_strategies import UserTurnStrategies
from pipecat.utils.time import time_now_iso8601
from pipecat.utils.tracing.service_decorators import traced_llm, traced_stt, traced_tts
from pipecat.utils.tracing.setup import setup_tracing
from pipecat.workers.runner import WorkerRunner
from talkover_client import trace_pipecat

RATE = 8000
GREETING, HEARD, REPLY = "Hello.", "I would like to book an appointment", "Of course."


class Call:
    def __init__(self, parameters: dict[str, str]) -> None:
        self.parameters = parameters
        self.id, self.reply = parameters.get("call_id", ""), parameters.get("reply", REPLY)
        self.streams = parameters.get("voice") != "whole"
        self.llm_s, self.tts_s = (float(parameters.get(name, 0)) / 1000 for name in ("llm_ms", "tts_ms"))

    def log(self, what: str) -> None:
        print(json.dumps({"call_id": self.id, "what": what, "unix_ms": time.time() * 1000}), flush=True)


class LevelVAD(VADAnalyzer):
    """Takes any sound for speech. A model would put the bot behind real time on a busy machine."""

    _quiet_s = float("inf")

    def num_frames_required(self) -> int:
        return RATE // 50

    def voice_confidence(self, buffer: bytes) -> float:
        return float(np.frombuffer(buffer, "<i2").max(initial=0) > 300)

    async def analyze_audio(self, buffer: bytes) -> VADState:
        self._quiet_s = 0 if self.voice_confidence(buffer) else self._quiet_s + len(buffer) / 2 / RATE
        return VADState.SPEAKING if self._quiet_s < self.params.stop_secs else VADState.QUIET


class ScriptedSTT(STTService):
    def __init__(self, call: Call) -> None:
        super().__init__(ttfs_p99_latency=0.3, settings=STTSettings(model=None, language=None))
        self._call = call

    def can_generate_metrics(self) -> bool:
        return True

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, VADUserStoppedSpeakingFrame):
            self._call.log("transcript made")
            await self.push_frame(TranscriptionFrame(HEARD, "", time_now_iso8601(), finalized=True))
            self._call.log("transcript sent")

    @traced_stt
    async def _handle_transcription(self, *_: object) -> None:
        """The decorator traces the class that holds it."""

    async def run_stt(self, audio: bytes) -> AsyncGenerator[Frame | None, None]:
        yield None


class SlowLLM(LLMService):
    def __init__(self, call: Call) -> None:
        unset = {each.name: None for each in fields(LLMSettings) if each.name != "extra"}
        super().__init__(settings=LLMSettings(**unset))
        self._call = call

    def can_generate_metrics(self) -> bool:
        return True

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if not isinstance(frame, LLMContextFrame):
            await self.push_frame(frame, direction)
            return
        await self.push_frame(LLMFullResponseStartFrame())
        self._call.log("turn ended")
        await self._generate(frame.context)
        await self.push_frame(LLMFullResponseEndFrame())

    @traced_llm
    async def _generate(self, context: LLMContext) -> None:
        await self.start_ttfb_metrics()
        self._call.log("model asked")
        await asyncio.sleep(self._call.llm_s)
        self._call.log("token made")
        await self.stop_ttfb_metrics()
        self._call.log("token sent")
        await self.push_frame(LLMTextFrame(self._call.reply))


class SlowTTS(TTSService):
    def __init__(self, call: Call) -> None:
        settings = TTSSettings(model=None, voice=None, language=None)
        super().__init__(push_start_frame=True, push_stop_frames=True, settings=settings)
        self._call = call
        self._hum = (4000 * np.sin(2 * np.pi * 220 * np.arange(RATE // 2) / RATE)).astype("<i2").tobytes()

    def can_generate_metrics(self) -> bool:
        return True

    @traced_tts
    async def run_tts(self, text: str, context_id: str) -> AsyncGenerator[Frame, None]:
        await asyncio.sleep(self._call.tts_s)
        self._call.log("audio made")
        yield TTSAudioRawFrame(self._hum, RATE, 1, context_id=context_id)
        if self._call.streams:
            await asyncio.sleep(0.5)
            # About as long as the words would take.
            yield TTSAudioRawFrame(self._hum * max(1, len(text) // 8), RATE, 1, context_id=context_id)


async def run_call(websocket: WebSocket, stream_sid: str, call: Call) -> None:
    # Hanging up automatically would call Twilio's REST API.
    serializer = TwilioFrameSerializer(
        stream_sid, params=TwilioFrameSerializer.InputParams(auto_hang_up=False)
    )
    transport = FastAPIWebsocketTransport(
        websocket,
        FastAPIWebsocketParams(audio_in_enabled=True, audio_out_enabled=True, serializer=serializer),
    )
    turns = LLMUserAggregatorParams(
        vad_analyzer=LevelVAD(),
        user_turn_strategies=UserTurnStrategies(
            start=[VADUserTurnStartStrategy()], stop=[SpeechTimeoutUserTurnStopStrategy()]
        ),
    )
    memory = LLMContextAggregatorPair(LLMContext(), user_params=turns)
    services = ScriptedSTT(call), memory.user(), SlowLLM(call), SlowTTS(call)
    latency = UserBotLatencyObserver()
    latency.add_event_handler("on_latency_measured", lambda *_: call.log("audio playing"))
    worker = PipelineWorker(
        Pipeline([transport.input(), *services, transport.output(), memory.assistant()]),
        # Without metrics, a span does not say when its first token or audio came.
        params=PipelineParams(audio_in_sample_rate=RATE, audio_out_sample_rate=RATE, enable_metrics=True),
        observers=[latency],
        enable_rtvi=False,
        enable_tracing=True,
        additional_span_attributes={"talkover.call_id": call.id},
    )
    trace_pipecat(worker, call.parameters)

    @transport.event_handler("on_client_connected")
    async def greet(*_: object) -> None:
        await worker.queue_frame(TTSSpeakFrame(GREETING))

    @transport.event_handler("on_client_disconnected")
    async def hang_up(*_: object) -> None:
        await worker.cancel()

    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    await runner.run()


app = FastAPI(openapi_url=None, telemetry={"auto_configure": False, "tracing": False})


@app.websocket("/ws")
async def media_stream(websocket: WebSocket) -> None:
    await websocket.accept()
    while (message := await websocket.receive_json())["event"] != "start":
        pass
    start = message["start"]
    await run_call(websocket, start["streamSid"], Call(start.get("customParameters", {})))


def main() -> None:
    parser = argparse.ArgumentParser(description="A Pipecat bot that exports spans.")
    parser.add_argument("--port", type=int, default=8765)
    port = parser.parse_args().port
    if not os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT"):
        parser.error("set OTEL_EXPORTER_OTLP_ENDPOINT to talkover's receiver")
    logger.remove()
    logger.add(sys.stderr, level="WARNING")
    setup_tracing("traced-bot", exporter=OTLPSpanExporter())
    uvicorn.run(app, host="127.0.0.1", port=port, log_level="warning")


if __name__ == "__main__":
    main()
