"""An agent with the habits of deployed ones: a real voice, other words each time, and other sounds.

It speaks Twilio on virtual time, hears by level alone, and keeps the truth of what it did.
"""

import base64
import copy
import itertools
import json
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import orjson

from presets.g711 import decode_ulaw, encode_ulaw
from presets.noises.scenes import scene
from scenarios.scoring import score
from scenarios.script.model import Limits, Policy, Rules, control_script
from scenarios.timeline.controls import learn_profile
from scenarios.timeline.profile import Profile
from tests.support import nonspeech
from tests.support.nonspeech import PER_MS, RATE_HZ, at_level, silence
from tests.support.scripts import script_of
from tests.support.spoken import speak, spoken
from tests.support.virtual import place

FRAME = 20 * PER_MS
VOICE = "en_US-john-medium"
GREETING = "Thanks for calling the ferry line, calls are recorded, so how may I help?"
SENTENCES = (
    "The morning boat leaves the harbour at seven.",
    "Bicycles travel free on every crossing.",
    "Dogs must stay on the lower deck.",
    "A cabin costs forty pounds more each way.",
    "In winter we sail only twice a day.",
    "Tickets can be changed until the night before.",
    "The cafe on board takes cards but no cash.",
    "Please arrive half an hour before we sail.",
)
FILLER = "Bear with me a second."
IDLE_PROMPTS = ("Shall we carry on?", "Take your time.", "I am listening.", "Whenever you like.")

_QUIET_CODES = bytes(np.flatnonzero(np.abs(decode_ulaw(np.arange(256))) <= 1200).tolist())
_SILENT_FRAME = np.zeros(FRAME)


@cache
def said(text, trimmed=False):
    """Either with its faint lead-in and tail, or from its first audible sample to its last."""
    if trimmed:
        return spoken(text, VOICE)
    wave = at_level(speak(VOICE, text), -20)
    first, *_, last = np.flatnonzero(np.abs(wave) > 0.001)
    return wave[first : last + 1]


@cache
def ambience():
    return at_level(
        scene("cafe", np.random.default_rng(0), RATE_HZ, lambda voice, text: spoken(text, voice)), -40
    )


def played(source, length_ms, level_dbfs=-28):
    return at_level(source(np.random.default_rng(1), length_ms * PER_MS), level_dbfs)


@dataclass
class Habitual:
    seed: int = 0
    greeting: np.ndarray = field(default_factory=lambda: said(GREETING))
    stop: str | None = "drop"
    """`clear` sends ahead and clears. The others send in real time, and `drop`, `fade`, `pause` or `duck`."""
    stop_ms: int = 300
    hears: object = lambda agent: True
    """Whether it takes in the caller just now."""
    answer: object = lambda agent, sentences: sentences
    """From the audio of a good answer to what it plays. NaN is audio that comes late."""
    after_stop: str = "answer"
    """Or `rest`, or `nothing`."""
    trims: bool = False
    think_ms: int = 900
    thinking: np.ndarray | None = None
    bed: np.ndarray | None = None
    idle_ms: int | None = None
    idle_prompts: tuple = IDLE_PROMPTS[:1]
    """Each is a text, or a function from the agent to audio."""
    rewind_ms: int = 0
    """How far it goes back when it takes up the rest."""
    hang_up_ms: int | None = None
    """Into its first reply."""
    cold_ms: int = 0
    """How long it takes to start. It has taken the call, and hears and sends nothing."""
    closed: str | None = None

    def __post_init__(self):
        self.now_ms = self.turns = self.idle_count = 0
        self._played = [np.zeros(0)]
        self._rng = np.random.default_rng(self.seed)
        self._coming, self._held, self._sent = np.r_[silence(300), self.greeting], None, 0
        self._began_ms = self._loud_ms = self._due_ms = self._replied_ms = None
        self._busy_ms, self._gain, self._stopped = 0, 1.0, False

    @property
    def voice(self):
        """All of its speech that has played, with nothing mixed in."""
        return np.concatenate(self._played)

    @property
    def speaking(self):
        return len(self._coming) > 0

    def receive(self, message):
        body = orjson.loads(message)
        self._sid = body.get("streamSid")
        if body["event"] != "media":
            return []
        if self.cold_ms > 0:
            self.cold_ms -= 20
            return []
        loud = base64.b64decode(body["media"]["payload"]).translate(None, _QUIET_CODES)
        self.now_ms += 20
        cleared = self._hear(bool(self.hears(self) and loud))
        self._think()
        return [*cleared, *self._play()]

    def sentences(self, count=3):
        chosen = self._rng.choice(SENTENCES, count, replace=False)
        return np.concatenate(
            [np.r_[said(str(each), self.trims), silence(self._rng.uniform(100, 300))] for each in chosen]
        )

    def _hear(self, is_loud):
        if is_loud:
            self._began_ms, self._loud_ms, self._due_ms = self._began_ms or self.now_ms, self.now_ms, None
        elif self._loud_ms and self.now_ms - self._loud_ms >= 400:
            self._end_turn(self._loud_ms - self._began_ms)
        if (
            self._began_ms
            and self.speaking
            and not self._stopped
            and self.now_ms - self._began_ms >= self.stop_ms
        ):
            return self._stop() if self.stop else []
        return []

    def _stop(self):
        self._stopped = True
        if self.stop == "duck":
            self._gain = 0.16
            return []
        self._held, self._coming, self._sent = self._coming, np.zeros(0), 0
        if self.rewind_ms:
            self._held = np.r_[self.voice[-self.rewind_ms * PER_MS :], self._held]
        if self.stop == "fade":
            fading = self._held[: 100 * PER_MS]
            self._coming = fading * np.linspace(1, 0, len(fading))
        return [json.dumps({"event": "clear", "streamSid": self._sid})] if self.stop == "clear" else []

    def _end_turn(self, length_ms):
        is_aside = length_ms < 500 and (self._stopped or self.speaking)
        pauses = is_aside and self.stop == "pause"
        self._owes = "rest" if pauses else self.after_stop if self._stopped else "answer"
        if self._stopped or not is_aside:
            self._due_ms = self._loud_ms + self.think_ms
        self._began_ms = self._loud_ms = None
        self._stopped, self._gain = False, 1.0

    def _think(self):
        if self.speaking or self._began_ms or self._due_ms:
            self._busy_ms = self.now_ms
        if self._due_ms and self.now_ms >= self._due_ms and not self.speaking:
            self._due_ms, self._replied_ms = None, self._replied_ms or self.now_ms
            self.turns += 1
            if self._owes != "nothing":
                self._coming = self._held if self._owes == "rest" else self.answer(self, self.sentences())
        elif self.idle_ms and self.now_ms - self._busy_ms >= self.idle_ms:
            prompt = self.idle_prompts[(self.seed + self.idle_count) % len(self.idle_prompts)]
            self._coming = said(prompt) if isinstance(prompt, str) else prompt(self)
            self.idle_count += 1
        if self.hang_up_ms and self._replied_ms and self.now_ms >= self._replied_ms + self.hang_up_ms:
            self.closed = "bye"

    def _play(self):
        if not self.speaking and self.bed is None and self.thinking is None:
            self._played.append(_SILENT_FRAME)
            self._sent = 0
            return []
        frame, ahead = self._coming[:FRAME] * self._gain, self._coming[self._sent :]
        self._coming = self._coming[FRAME:]
        if is_late := np.isnan(frame.sum()):
            frame = np.nan_to_num(frame)
        frame = np.concatenate([frame, _SILENT_FRAME[len(frame) :]])
        self._played.append(frame)
        if self.stop == "clear":
            self._sent = len(self._coming)
            return [self._media(ahead)] if len(ahead) else []
        under = [self.bed, self.thinking if self._due_ms else None]
        under = [
            each.take(np.arange(FRAME) + self.now_ms * PER_MS, mode="wrap")
            for each in under
            if each is not None
        ]
        return [self._media(frame + sum(under))] if under or (len(ahead) and not is_late) else []

    def _media(self, wave):
        payload = base64.b64encode(
            encode_ulaw((np.minimum(np.maximum(wave, -1), 1) * 32767).astype(np.int16)).tobytes()
        ).decode()
        return json.dumps({"event": "media", "streamSid": self._sid, "media": {"payload": payload}})


STYLES = {
    "clears": {"stop": "clear"},
    "paced": {},
    "trims": {"trims": True},
    "fades": {"stop": "fade"},
    "pauses": {"stop": "pause"},
    "ambience": {"bed": ambience},
    "types": {"thinking": lambda: played(nonspeech.typing, 5000), "think_ms": 1800},
    "hums": {"thinking": lambda: played(nonspeech.chords, 5000), "think_ms": 1800},
    "looks up": {"answer": lambda: lambda _, sentences: np.r_[said(FILLER), silence(2600), sentences]},
    "prompts": {"idle_ms": 6000, "idle_prompts": IDLE_PROMPTS},
    "discloses": {"hears": lambda: lambda agent: agent.now_ms > 5000},
}


class HabitualRoute:
    """A route to one kind of agent, whose control calls have been placed."""

    def __init__(self, style="paced", rules=None, recognise=None, **habits):
        self._recognise = recognise
        usual = {name: value() if callable(value) else value for name, value in STYLES[style].items()}
        self._habits, self._seeds, self.rules = usual | habits, itertools.count(), rules or Rules(Limits())
        scripts = (control_script(script_of("silent-caller"), number) for number in range(2))
        self.controls = tuple(self._place(script, self.rules, Profile()) for script in scripts)
        self.profile = learn_profile(self.controls, self.rules.limits.audible_dbfs, recognise)

    def changed(self, **habits):
        """The same route, whose agent has changed since its control calls."""
        route = copy.copy(self)
        route._habits, route._seeds = self._habits | habits, itertools.count(len(self.controls))
        return route

    def call(self, scenario, rules=None, policy=None, recognise=None, **changes):
        rules = rules or self.rules
        script = script_of(scenario, rules.bargeintype, **changes)
        script = script.model_copy(update={"policy": Policy(**policy or {})})
        self.recording = self._place(script, rules, self.profile)
        return score(self.recording, script, rules, self.controls, recognise or self._recognise)

    def _place(self, script, rules, profile):
        self.agent = Habitual(next(self._seeds), **self._habits)
        return place(self.agent, script, rules, profile=profile)
