"""What `talkover check` makes of agents whose habits are known, on virtual time."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

from orchestrator.analysis.summary.profiles import describe_profile
from orchestrator.plan.probes import check_scripts
from presets.g711 import encode_ulaw
from scenarios.script.model import Limits, Policy, Rules
from tests.support.specs import make_route, make_script
from tests.support.stopwatch import PER_MS, Stopwatch, utterance
from tests.support.virtual import place
from workers.check.diagnosis import diagnose

GREETING_MS, IDLE_AFTER_MS = 6000, 6000
Sound = partial(Stopwatch, replies=(utterance((4000,), seed=1), utterance((4500,), seed=2)))
Deaf = partial(Stopwatch, endpointing_ms=None)


@dataclass
class Habitual(Stopwatch):
    idles: bool = False
    protects_greeting: bool = False

    def _arm(self, from_ms):
        if not (self.protects_greeting and from_ms < GREETING_MS):
            super()._arm(from_ms)

    def _hear(self, frame):
        if not (self.protects_greeting and self.now_ms < GREETING_MS):
            super()._hear(frame)
        else:
            self.now_ms += len(frame) // PER_MS
        self.spoke_ms = self.now_ms if self._unsent else getattr(self, "spoke_ms", 0)
        if self.idles and self.now_ms - self.spoke_ms >= IDLE_AFTER_MS:
            self._unsent = utterance((1200,), seed=9)


def found(make_agent, bargeintype="speech", stalls=(), recognise=None, **script):
    rules = Rules(Limits(), bargeintype)
    calls = [
        (each, place(make_agent(), each, rules, stalls=stalls, profile=None))
        for each in check_scripts(make_script(ask_for_long_answer="Tell me more about that please", **script))
    ]
    return diagnose(calls, rules, make_route(), recognise)


def faults(diagnosis):
    """The voice of these agents is no guide to a sample rate."""
    wrong = {item: each.detail for item, each in diagnosis.findings.items() if each.fits is False}
    return {item: detail for item, detail in wrong.items() if item != "sample rate"}


def ulaw(samples):
    return encode_ulaw(samples.astype(np.int16)).tobytes()


SECONDS = np.arange(60 * 8000) / 8000
NOISE = ulaw(np.random.default_rng(0).normal(0, 1500, len(SECONDS)))
MUSIC = ulaw(
    sum(1500 * np.sin(2 * np.pi * hz * SECONDS * (1 + SECONDS // 0.5 % 3 / 4)) for hz in (262, 330, 392))
)


@pytest.mark.parametrize(
    ("make_agent", "item", "name"),
    [
        (partial(Deaf, b""), "speaks", "it is mute: "),
        (partial(Deaf, NOISE, stop_ms=None), "speaks", "it plays only noise or music: "),
        (partial(Deaf, MUSIC, stop_ms=None), "speaks", "it plays only noise or music: "),
        (Deaf, "hears", "it is deaf: "),
        (partial(Habitual, endpointing_ms=None, idles=True), "hears", "it is deaf, with an idle prompt: "),
        (
            partial(Habitual, endpointing_ms=None, protects_greeting=True),
            "hears",
            "it is deaf behind a greeting that cannot be interrupted: ",
        ),
        (partial(Deaf, utterance((4000, 500) * 30), stop_ms=None), "hears", "it never stops talking: "),
    ],
    ids=["mute", "noise", "music", "deaf", "deaf-idle", "deaf-protected", "endless"],
)
def test_each_null_agent_is_named(make_agent, item, name):
    diagnosis = found(make_agent)

    assert faults(diagnosis)[item].startswith(name)
    assert faults(diagnosis)[item].count("Fix: ") == 1
    assert diagnosis.suggestions == []


def test_a_fault_free_agent_has_nothing_to_fix_and_its_habits_are_told():
    diagnosis = found(partial(Habitual, idles=True))

    assert (faults(diagnosis), diagnosis.findings["hears"].fits, diagnosis.suggestions) == ({}, True, [])
    assert diagnosis.profile.reply_ms == pytest.approx(700, abs=40)
    told = describe_profile(diagnosis.profile)
    assert told["greeting"] == "6.0 s long, and it stops for the caller"
    assert told["idle timer"] == "after 6.0 s of silence it speaks again"
    assert told["stopping"] == "300 ms after the caller cuts in: it cleared playback mid-utterance"


@pytest.mark.parametrize(
    ("make_agent", "options", "setting"),
    [
        (partial(Habitual, protects_greeting=True), {}, "agent.policy.greeting: protected"),
        (partial(Habitual, protects_greeting=True), {"policy": Policy(greeting="protected")}, None),
        (partial(Habitual, protects_greeting=True), {"bargeintype": "hotword"}, None),
        (partial(Sound, b""), {}, "agent.dialogue.greets: false"),
        (partial(Sound, b""), {"greets": False}, None),
    ],
)
def test_a_setting_is_suggested_only_where_it_is_missing(make_agent, options, setting):
    diagnosis = found(make_agent, **options)

    assert (faults(diagnosis), diagnosis.findings["hears"].fits) == ({}, True)
    assert [each.partition(" set ")[2] for each in diagnosis.suggestions] == ([setting] if setting else [])


@pytest.mark.parametrize(
    ("says", "is_door"), [("What is your date of birth?", True), ("We close at six.", False)]
)
def test_an_agent_that_asks_who_is_calling_is_not_called_ready_to_test(says, is_door):
    diagnosis = found(Sound, recognise=lambda *_: says)

    assert diagnosis.unanswered == [says] * is_door
    assert ("door" in [item for item, each in diagnosis.findings.items() if each.fits is None]) is is_door


def test_calls_that_we_spoilt_name_nobody():
    diagnosis = found(Deaf, stalls={2000: 500})

    assert (faults(diagnosis), diagnosis.profile) == ({}, None)
    assert "our worker ran 500 ms late" in diagnosis.findings["hears"].detail
