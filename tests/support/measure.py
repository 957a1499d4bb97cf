"""Measures a path from what an agent receives at its end of a real socket."""

import base64
import json
from dataclasses import dataclass
from time import monotonic

import numpy as np

from orchestrator.plan.matrix.library import load_persona
from orchestrator.settings import Settings
from orchestrator.spec import Route
from presets.g711 import decode_ulaw, encode_ulaw
from scenarios.record.recording import Recording, Said
from scenarios.script.model import Dialogue, Limits, Rules, Scenario
from tests.support.sockets import serving
from tests.support.spoken import speak
from workers.context import open_studio
from workers.realtime.messages import Connected, Dial
from workers.realtime.process import CallProcess

PROMPT = (
    "Thank you for calling the Riverside clinic. I can help you book an appointment or renew a prescription."
)
LINE = "I would like to move my appointment to some time next Tuesday in the afternoon"
CALL_S = 20


def db(ratio):
    return 10 * np.log10(ratio)


def power(samples):
    return np.mean(samples.astype(np.float64) ** 2)


@dataclass
class Heard:
    """The agent plays a prompt, the caller says a line, and then there is silence."""

    prompt: np.ndarray
    received: np.ndarray
    arrivals_s: np.ndarray
    recording: Recording
    delay_ms: float

    @property
    def line(self):
        (said,) = (event for event in self.recording.events if isinstance(event, Said))
        return slice(*(round((at_ms + self.delay_ms) * 8) for at_ms in (said.start_ms, said.end_ms)))

    def echo_loss_db(self):
        """Needs a path with no noise."""
        return db(
            np.sum(self.prompt.astype(np.float64) ** 2) / power(before := self._before_line()) / len(before)
        )

    def echo_delay_ms(self):
        """To the direct sound, less the caller's own delay. Whitening keeps the voice's pitch out of it."""
        played, received = self.recording.agent[: self.line.start], self._before_line()
        size = 2 * len(played)
        cross = np.fft.rfft(received, size) * np.fft.rfft(played, size).conj()
        return (
            np.abs(np.fft.irfft(cross / (np.abs(cross) + 1e-9) ** 0.8))[:16000].argmax() / 8 - self.delay_ms
        )

    def snr_db(self):
        noise = power(self.received[self.line.stop + 2 * 8000 :])
        return db(power(self.received[self.line]) / noise - 1)

    def lost_frames(self, twin):
        """Which frames differ from those of a call with no loss. Concealment blends into a frame's start."""
        count = min(len(self.received), len(twin.received)) // 160
        differs = (self.received[: count * 160] != twin.received[: count * 160]).reshape(count, 160)
        # The caller's line follows the agent's audio, so it may start a frame apart in the two calls.
        line = slice(self.line.start // 160 - 10, self.line.stop // 160 + 60)
        return np.delete(differs[:, 120:].any(axis=1), line)

    def _before_line(self):
        return self.received[: self.line.start - 400].astype(np.float64)


def hear_all(paths, *, seed=1, at_once=12):
    """Places a call through each of `paths`, a mapping from any key to Conditions."""
    speech = speak("en_US-ljspeech-medium", PROMPT)
    prompt = encode_ulaw((speech * 3277 / speech.std()).clip(-32767, 32767).astype(np.int16))
    frames = {}

    async def agent(websocket):
        async for message in websocket:
            body = json.loads(message)
            if body["event"] == "start":
                mine = frames[body["start"]["customParameters"]["id"]] = []
                media = {"payload": base64.b64encode(prompt.tobytes()).decode()}
                await websocket.send(
                    json.dumps({"event": "media", "streamSid": body["streamSid"], "media": media})
                )
            elif body["event"] == "media":
                mine.append((monotonic(), base64.b64decode(body["media"]["payload"])))

    persona, studio = load_persona("calm"), open_studio(Settings())
    steps = [{"do": "take-turn", "say": [LINE]}]
    script = Scenario(name="measure", check="replies", steps=steps).script(persona, Dialogue(), None)
    # Samples are measured, not times, so lateness does not matter.
    rules = Rules(Limits.model_construct(max_call_s=CALL_S, lateness_ms=float("inf")))
    stems = [studio.render_lines(persona, path, [LINE], seed=seed, rate_hz=8000) for path in paths.values()]
    recordings = {}
    with serving(agent) as url, CallProcess() as process:
        for number in range(len(stems) + at_once):
            if number >= at_once and len(recordings) < len(stems):
                while isinstance(report := process.receive(120), Connected):
                    pass
                recordings[report.id] = report.recording
            if number < len(stems):
                wire = {"protocol": "twilio", "wire_codec": "g711-ulaw", "rate_hz": 8000}
                route = Route(name="r", url=url, parameters={"id": str(number)}, **wire)
                process.send(Dial(str(number), route, script, rules, stems[number], float("inf")))

    def heard(id_, path):
        arrivals_s, payloads = zip(*frames[id_], strict=True)
        received = decode_ulaw(np.frombuffer(b"".join(payloads), np.uint8))
        return Heard(decode_ulaw(prompt), received, np.array(arrivals_s), recordings[id_], path.delay_ms)

    return {key: heard(str(number), path) for number, (key, path) in enumerate(paths.items())}
