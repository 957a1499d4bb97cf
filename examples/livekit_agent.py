# /// script
# requires-python = ">=3.11"
# dependencies = [
#     "livekit-agents==1.8.10",
#     "livekit==1.1.21",
#     "livekit-plugins-silero==1.8.9",
#     "huggingface-hub==2.8.0",
#     "onnxruntime==1.32.0",
#     "piper-tts==1.8.0",
#     "pocketsphinx==5.1.1",
#     "talkover-client",
# ]
#
# [tool.uv.sources]
# talkover-client = { path = "../clients/python", editable = true }
# ///
"""A scripted LiveKit agent that needs no account.

    LIVEKIT_URL=ws://127.0.0.1:7880 LIVEKIT_API_KEY=devkey LIVEKIT_API_SECRET=secret \\
        uv run --script livekit_agent.py start

The session, its room I/O, Silero and the handling of interruptions are LiveKit's own.
The rest is small: pocketsphinx recognises the few sentences in `GRAMMAR`, and a keyword
picks one of the `REPLIES`. Each call is configured by its job's metadata (see `CallSettings`).

The first start downloads a Piper voice from Hugging Face and caches the rendered lines.
`render` in place of `start` does only that.
"""

import os

# Both libraries report usage by default, and read these when first imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import hashlib
import re
import sys
from pathlib import Path

import numpy as np
from livekit import rtc
from livekit.agents import Agent, AgentServer, AgentSession, JobContext, JobProcess, cli, llm, stt, tts
from livekit.agents.types import DEFAULT_API_CONNECT_OPTIONS
from livekit.plugins import silero
from pocketsphinx import Decoder
from pydantic import BaseModel, ConfigDict, Field
from talkover_client import trace_livekit

RATE = 22050
LEVEL_DBFS = -20.0  # RMS of each line; it decides how loud an echo of the agent is.
VOICE_REPO = "rhasspy/piper-voices"
VOICE_REVISION = "787e2bde51f316fdd6727dbe37b765f37c766413"
VOICE_FILE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
GREETING = (
    "Thank you for calling the Riverside clinic where I can help you book an "
    "appointment or renew a prescription or check our opening hours on any day of the week."
)
GRAMMAR = """#JSGF V1.0; grammar clinic;
public <turn> = <booking> | <day> | <question> | <digit> <digit> <digit> <digit>;
<booking> = (i would like to | actually i need to) (book an | change my | move my) appointment [to [<day>]];
<day> = [no] [can we do | some time next | sorry i meant the one on] <weekday> [<time>];
<time> = please | morning | in the afternoon;
<weekday> = monday | tuesday | wednesday | thursday | friday;
<question> = i am calling about my order | can you tell me in detail about everything you can help me with;
<digit> = zero | one | two | three | four | five | six | seven | eight | nine;
"""
# The first pattern that is found in the caller's turn wins.
REPLIES = {
    "tuesday": "Let us make it Tuesday at ten in the morning and I will send you a text to confirm that.",
    "book": "I can offer you Monday at ten in the morning with one of the doctors at our clinic in town.",
    "appointment|day": "We have a free appointment on Tuesday at ten in the morning.",
    "order": "Please tell me the four digits of the order number that is printed at the top of your receipt.",
    r"^\w+ \w+ \w+ \w+$": "Thank you, that parcel has left our pharmacy.",
    "": "I can book a visit with a doctor or move one that you have or find an order from our pharmacy.",
}
# Speech that fits no sentence of the grammar is still a turn, unless it is as short as a cough.
UNCLEAR, SHORTEST_UNCLEAR_S = "(unclear)", 1.4
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "livekit-agent"


class CallSettings(BaseModel):
    """The accepted metadata. The defaults are LiveKit's."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    min_duration: float = Field(0.5, ge=0)
    resume_false_interruption: bool = True
    # For this long after it first speaks, the agent is given silence in place of the caller.
    aec_warmup_duration: float = Field(3.0, ge=0)
    trace_url: str = ""


def rendered(text: str) -> bytes:
    """Return `text` as 16-bit PCM, synthesising it only once."""
    path = CACHE / f"{hashlib.sha256(repr((text, VOICE_FILE, LEVEL_DBFS)).encode()).hexdigest()[:16]}.pcm"
    if not path.exists():
        from huggingface_hub import hf_hub_download
        from piper import PiperVoice, SynthesisConfig

        hf_hub_download(VOICE_REPO, f"{VOICE_FILE}.json", revision=VOICE_REVISION)
        piper = PiperVoice.load(hf_hub_download(VOICE_REPO, VOICE_FILE, revision=VOICE_REVISION))
        repeatable = SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)
        audio = np.concatenate([part.audio_float_array for part in piper.synthesize(text, repeatable)])
        audio *= 10 ** (LEVEL_DBFS / 20) / np.sqrt(np.mean(audio**2))
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes((audio.clip(-1, 1) * 32767).astype("<i2").tobytes())
        partial.replace(path)
    return path.read_bytes()


class GrammarSTT(stt.STT):
    def __init__(self, decoder: Decoder) -> None:
        super().__init__(capabilities=stt.STTCapabilities(streaming=False, interim_results=False))
        self._decoder = decoder

    async def _recognize_impl(self, buffer, *, language=None, conn_options=None) -> stt.SpeechEvent:
        frame = rtc.combine_audio_frames(buffer)
        resampler = rtc.AudioResampler(frame.sample_rate, 16000)
        wideband = rtc.combine_audio_frames([*resampler.push(frame), *resampler.flush()])
        self._decoder.start_utt()
        self._decoder.process_raw(wideband.data.tobytes(), full_utt=True)
        self._decoder.end_utt()
        loud = np.flatnonzero(np.abs(np.frombuffer(frame.data, np.int16).astype(int)) > 500)
        is_long = len(loud) and loud[-1] - loud[0] > SHORTEST_UNCLEAR_S * frame.sample_rate
        found = self._decoder.hyp()
        text = found.hypstr if found and found.hypstr else UNCLEAR if is_long else ""
        heard = [stt.SpeechData(language="en", text=text)]
        return stt.SpeechEvent(type=stt.SpeechEventType.FINAL_TRANSCRIPT, alternatives=heard)


class KeywordReply(llm.LLMStream):
    async def _run(self) -> None:
        turn = self.chat_ctx.messages()[-1].text_content or ""
        reply = next(text for pattern, text in REPLIES.items() if re.search(pattern, turn))
        delta = llm.ChoiceDelta(role="assistant", content=reply)
        self._event_ch.send_nowait(llm.ChatChunk(id="reply", delta=delta))


class KeywordLLM(llm.LLM):
    def chat(self, *, chat_ctx, tools=None, conn_options=DEFAULT_API_CONNECT_OPTIONS, **_) -> KeywordReply:
        return KeywordReply(self, chat_ctx=chat_ctx, tools=tools or [], conn_options=conn_options)


class CachedLine(tts.ChunkedStream):
    async def _run(self, output: tts.AudioEmitter) -> None:
        output.initialize(request_id="line", sample_rate=RATE, num_channels=1, mime_type="audio/pcm")
        output.push(rendered(self.input_text.strip()))
        output.flush()


class CachedTTS(tts.TTS):
    """Speaks lines that were rendered before, so a call spends no time on synthesis."""

    def __init__(self) -> None:
        super().__init__(capabilities=tts.TTSCapabilities(streaming=False), sample_rate=RATE, num_channels=1)

    def synthesize(self, text: str, *, conn_options=DEFAULT_API_CONNECT_OPTIONS) -> CachedLine:
        return CachedLine(tts=self, input_text=text, conn_options=conn_options)


def load_models(process: JobProcess) -> None:
    decoder = Decoder(lm=None, bestpath=False, loglevel="FATAL")
    decoder.add_jsgf_string("clinic", GRAMMAR)
    decoder.activate_search("clinic")
    process.userdata.update(vad=silero.VAD.load(), decoder=decoder)


# A worker turns jobs away while its machine is busy, and here it shares that machine with talkover.
server = AgentServer(
    host="127.0.0.1",
    port=0,
    setup_fnc=load_models,
    num_idle_processes=1,
    load_threshold=float("inf"),
    initialize_process_timeout=60,
)


@server.rtc_session()
async def answer(ctx: JobContext) -> None:
    settings = CallSettings.model_validate_json(ctx.job.metadata or "{}")
    interruption = {"mode": "vad", **settings.model_dump(exclude={"aec_warmup_duration", "trace_url"})}
    session = AgentSession(
        vad=ctx.proc.userdata["vad"],
        stt=GrammarSTT(ctx.proc.userdata["decoder"]),
        llm=KeywordLLM(),
        tts=CachedTTS(),
        turn_handling={"turn_detection": "vad", "interruption": interruption},
        aec_warmup_duration=settings.aec_warmup_duration,
    )
    trace_livekit(session, ctx.job.metadata)
    await session.start(Agent(instructions="You answer the phone for a clinic."), room=ctx.room)
    session.say(GREETING)


if __name__ == "__main__":
    for line in (GREETING, *REPLIES.values()):
        rendered(line)
    if sys.argv[1:] != ["render"]:
        cli.run_app(server)
