"""Recordings put together by hand, so that every time in them is known."""

import numpy as np
from pydantic import TypeAdapter

from presets.g711 import decode_ulaw
from scenarios.record.recording import Cleared, HungUp, Recording, Said, ScriptEnded
from scenarios.record.trace import TraceEvent
from scenarios.scoring import score
from scenarios.script.model import Limits, Rules, Script
from tests.support.stopwatch import PER_MS, utterance


class Staged:
    def __init__(self, check, *steps, length_ms=20_000, **script):
        defaults = {"cut_in_ms": 1000, "pause_ms": 600, "ask_for_long_answer": "Tell me more"}
        self.script = Script(name="built", check=check, steps=steps, **defaults, **script)
        self.track = np.zeros(length_ms * PER_MS, np.int16)
        self.events = [ScriptEnded(length_ms), HungUp(length_ms, "caller")]
        self.trace = []

    def agent(self, start_ms, end_ms, *, cut=False, clears=True, seed=None):
        """Speech that dies away at `end_ms`, or is cut there."""
        length_ms = end_ms - start_ms
        speech = utterance((length_ms + 2000 * cut,), start_ms if seed is None else seed)
        samples = decode_ulaw(np.frombuffer(speech, np.uint8))
        self.track[start_ms * PER_MS : end_ms * PER_MS] = samples[: length_ms * PER_MS]
        return self.log(Cleared(end_ms, 2000, True)) if cut and clears else self

    def asked(self):
        """The caller has just drawn what the agent says first, so that is a reply and no greeting."""
        self.events.insert(0, Said(-1500, -500, self.script.ask_for_long_answer, "ask", 0))
        return self

    def hole(self, start_ms, length_ms):
        self.track[start_ms * PER_MS : (start_ms + length_ms) * PER_MS] = 0
        return self

    def caller(self, start_ms, end_ms, step=0, intent="cut-in"):
        made = self.script.steps[step].model_dump()
        text = next((made[key] for key in ("say", "press", "sound", "bystander") if made.get(key)), "")
        return self.log(Said(start_ms, end_ms, text if isinstance(text, str) else text[0], intent, step))

    def log(self, event):
        self.events.append(event)
        return self

    def says(self, at_ms, kind, **fields):
        self.trace.append({"type": kind, "at_ms": at_ms, **fields})
        return self

    def recording(self):
        trace = TypeAdapter(tuple[TraceEvent, ...]).validate_python(self.trace)
        return Recording(8000, np.zeros_like(self.track), self.track, tuple(self.events), trace=trace)

    def score(self, controls=(), recognise=None, **rules):
        heard = [control.recording() for control in controls]
        return score(self.recording(), self.script, Rules(Limits(), **rules), heard, recognise)


def result(scoring):
    """The kind of a failure, or else the outcome."""
    return str(scoring.failure_kind or scoring.outcome)
