from functools import cache

import numpy as np
import pytest
import soxr

from personas.lines import speak_line
from personas.model import Persona
from presets.g711 import decode_ulaw
from scenarios.checks.path import check_audio_path
from scenarios.checks.traced.heard import check_heard
from scenarios.scoring import judge
from tests.support.recogniser import recognise
from tests.support.traced import RATE_HZ, call, event, prompt, results, transcript

KNOWN = "The clinic is open from eight in the morning until six in the evening on every weekday"
OTHER = "We deliver pizza to the whole of the north side for as long as the ovens stay hot"


@cache
def speech(text):
    samples = speak_line(Persona(name="test"), text, take=0, rate_hz=RATE_HZ)
    return samples * (10_000 / np.abs(samples).max())


def filtered(samples):
    """As a wire at another rate leaves it, with no two samples equal."""
    return soxr.resample(soxr.resample(samples, RATE_HZ, 24000), 24000, RATE_HZ)


def hearing(samples, trace=(), **options):
    agent = np.zeros(30 * RATE_HZ, np.int16)
    agent[3 * RATE_HZ :][: len(samples)] = samples
    options = {"recognise": recognise, "vouched": False} | options
    return call("audio-path", agent=agent, lines=[(0, 500, 2000)], trace=trace, **options)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda samples: soxr.resample(samples, RATE_HZ, 2 * RATE_HZ), "sample"),
        (lambda samples: soxr.resample(samples, 1.7 * RATE_HZ, RATE_HZ), "sample"),
        (lambda samples: samples.repeat(2), "stereo"),
        (lambda samples: samples[::3].repeat(3), "resampled by copying"),
        (lambda samples: (samples * 4).clip(-9000, 9000), "clipped"),
        (lambda samples: filtered(samples.repeat(2)), "stereo"),
        (lambda samples: filtered((samples * 16).clip(-9000, 9000)), "near its peak"),
    ],
)
def test_a_spoilt_prompt_fails_with_its_cause(spoil, cause):
    (verdict,) = check_audio_path(hearing(spoil(speech(KNOWN)), [prompt(3000, KNOWN)]))
    assert verdict.failure_kind == "garbled-output"
    assert cause in verdict.reason


def test_the_known_prompt_passes_with_no_trace():
    assert results(check_audio_path, hearing(speech(KNOWN))) == ["pass"]


def test_fluent_speech_with_other_words_is_inconclusive_and_names_the_line_to_set():
    (verdict,) = check_audio_path(hearing(speech(OTHER)))
    assert verdict.outcome == "inconclusive"
    assert "known_prompt" in verdict.reason
    assert results(check_audio_path, hearing(speech(OTHER), [prompt(3000, KNOWN)])) == ["garbled-output"]


def test_with_no_recogniser_sound_speech_is_inconclusive():
    assert results(check_audio_path, hearing(speech(KNOWN), recognise=None)) == ["inconclusive"]


@pytest.mark.parametrize(
    ("told", "we_hear", "result"),
    [
        (transcript(2500, "what are your opening hours"), "", "pass"),
        (transcript(2500, "whoa roar"), "What are your opening hours?", "words-lost"),
        (event("no_match", 2500), "What are your opening hours?", "words-lost"),
        (transcript(2500, "whoa roar"), "Water or", "inconclusive"),
    ],
)
def test_an_unlike_transcript_fails_only_if_the_sentence_arrived_clean(told, we_hear, result):
    assert results(check_heard, hearing(speech(KNOWN), [told], recognise=lambda *_: we_hear)) == [result]


def as_ulaw(samples):
    """16-bit PCM that is played as if it were mu-law."""
    return decode_ulaw(samples.astype("<i2").view(np.uint8))


@pytest.mark.parametrize("trace", [[], [prompt(3000, KNOWN)]])
def test_a_reply_too_garbled_to_pass_for_speech_names_the_call(trace):
    timeline = hearing(as_ulaw(speech(KNOWN)), trace)

    assert not timeline.hearing.sounds
    assert judge(timeline).failure_kind == "garbled-output"


def test_key_clicks_in_place_of_a_reply_are_not_garbled_speech():
    clicks = np.random.default_rng(0).normal(0, 3000, 5 * RATE_HZ) * np.exp(
        -(np.arange(5 * RATE_HZ) % 1000) / 80
    )
    timeline = hearing(clicks)

    assert timeline.hearing.other
    assert results(check_audio_path, timeline) == ["inconclusive"]


@pytest.mark.parametrize(("told", "result"), [(KNOWN[:29], "garbled-output"), (OTHER[:29], "inconclusive")])
def test_the_start_of_the_known_prompt_is_not_another_reply(told, result):
    timeline = hearing(speech(KNOWN), [prompt(3000, told)], recognise=lambda *_: "whoa roar")

    assert results(check_audio_path, timeline) == [result]
