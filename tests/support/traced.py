"""Calls written out by hand: when the agent was audible, what the caller said, and the agent's trace."""

from pathlib import Path

import numpy as np
from pydantic import TypeAdapter
from ruamel.yaml import YAML

import scenarios
from personas.model import Persona
from scenarios.language.english import ENGLISH
from scenarios.language.matching import letters, spoken
from scenarios.record.recording import Cleared, Recording, Said
from scenarios.record.trace import TraceEvent
from scenarios.script.model import Dialogue, Limits, Policy, Rules, Scenario
from scenarios.timeline.model import Timeline
from tests.support.stopwatch import voice

RATE_HZ = 8000
_TRACE = TypeAdapter(tuple[TraceEvent, ...])


def call(
    scenario,
    *,
    sounds=(),
    lines=(),
    cuts=(),
    trace=(),
    mode="speech",
    vouched=True,
    cut_turn=None,
    recognise=None,
    agent=None,
    end_ms=30_000,
):
    """`sounds` are the agent's (start, end). `lines` are (step, start, end), or with a part after them."""
    written = YAML(typ="safe").load(Path(scenarios.__file__).parent / "library" / f"{scenario}.yaml")
    model = Scenario.model_validate(written)
    dialogue = Dialogue(hotwords=("operator",), lines=model.lines if vouched else {})
    rules = Rules(Limits(), "hotword" if mode == "hotword" else "speech", bargein=mode != "off")
    persona = Persona(name="test", cut_in_ms=1000, pause_ms=600)
    script = model.script(persona, dialogue, rules.bargeintype, Policy(cut_turn=cut_turn))
    said = [_said(script, *line) for line in lines]
    recording = Recording(
        RATE_HZ,
        caller=_track([(line.start_ms, line.end_ms) for line in said], end_ms),
        agent=_track(sounds, end_ms) if agent is None else agent,
        events=(*said, *(Cleared(at_ms, 2000, True) for at_ms in cuts)),
        trace=_TRACE.validate_python(sorted(trace, key=lambda each: each["at_ms"])),
    )
    return Timeline(recording, script, rules, (), recognise)


def speaking(start_ms, text):
    """The (start, end) of a voice that says this at a usual pace."""
    return start_ms, start_ms + 60 * letters(spoken(text, ENGLISH))


def results(check, timeline):
    return [str(verdict.failure_kind or verdict.outcome) for verdict in check(timeline)]


def event(kind, at_ms, **fields):
    return {"type": kind, "at_ms": at_ms, **fields}


def transcript(at_ms, text, **fields):
    return event("transcript", at_ms, text=text, **fields)


def prompt(at_ms, text, **fields):
    return event("prompt_started", at_ms, text=text, **fields)


def history(at_ms, *messages):
    """Each message is (role, text), or (role, text, interrupted)."""
    names = ("role", "text", "interrupted")
    return event("history", at_ms, messages=[dict(zip(names, each, strict=False)) for each in messages])


def _said(script, index, start_ms, end_ms, part=0):
    step = script.steps[index]
    if step.do == "take-turn":
        return Said(start_ms, end_ms, step.say[part], "turn", index, part, part == len(step.say) - 1)
    if step.press:
        return Said(start_ms, start_ms, step.press, "key", index)
    if step.do == "cut-in" and step.bystander:
        return Said(start_ms, end_ms, step.bystander, "bystander", index)
    return Said(start_ms, end_ms, step.say, step.do, index)


def _track(spans, end_ms):
    """A voice in each span, which dies away as speech does."""
    track = np.zeros(end_ms * 8, np.int16)
    for start, end in spans:
        at = np.arange((end - start) * 8)
        syllables = 0.6 + 0.4 * np.cos((at[::-1] - 400) * 2 * np.pi / 1800)
        track[start * 8 : end * 8] = voice(4200 * syllables * np.minimum(1, (at[::-1] / 800) ** 2), start)
    return track
