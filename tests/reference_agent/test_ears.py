"""The hearing alone, frame by frame, with sounds whose content is known by construction."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import fftconvolve

from presets.noises.scenes import EVENTS
from reference_agent.audio import Clip
from reference_agent.ears import Ears
from reference_agent.hearing.recogniser import DecoderPool
from reference_agent.settings import CallSettings, SettingsError
from tests.reference_agent.phone import echo_path, spoken, steady_noise

CHANGE, HOURS = "actually i need to change my appointment", "what are your opening hours"


def track(*sounds, seconds=6):
    """Each sound is (at_ms, samples)."""
    samples = np.zeros(seconds * 8000)
    for at_ms, sound in sounds:
        samples[at_ms * 8 :][: len(sound)] += sound[: len(samples) - at_ms * 8]
    return samples


def ears_of(resources, **settings):
    return Ears(resources, CallSettings(**settings), [CHANGE, HOURS, "yes", "wait a moment"])


def listen(ears, microphone, played=None):
    def pcm(samples):
        return (samples * 32768).clip(-32768, 32767).astype(np.int16)

    clip = Clip.of(pcm(np.zeros_like(microphone) if played is None else played))
    rows = zip(pcm(microphone).reshape(-1, 160), clip.bands, clip.samples, strict=True)
    return [
        ears.hear(frame, playing=bands, over_prompt=True, sent=sent if sent.any() else None)
        for frame, bands, sent in rows
    ]


def first_ms(heard, name):
    return next((20 * (index + 1) for index, frame in enumerate(heard) if getattr(frame, name)), None)


def echoing(resources, seconds):
    prompt = max(resources.clips.values(), key=lambda clip: len(clip.samples)).samples.ravel() / 32768
    played = track((500, np.tile(prompt, 4)), seconds=seconds)
    return played, fftconvolve(played, echo_path(loss_db=12, delay_ms=120))[: len(played)]


@pytest.mark.parametrize(("text", "final"), [(HOURS, HOURS), ("yes", None)])
def test_speech_commits_promptly_and_one_word_is_only_ever_a_partial(resources, text, final):
    ears = ears_of(resources)
    heard = listen(ears, track((1000, spoken(text)), seconds=4))

    assert 1200 <= first_ms(heard, "committed") <= 1450
    assert heard[-1].started_ms == pytest.approx(1000, abs=60)
    assert (heard[-1].partial, ears.finish()) == (text, final)


def test_two_phrases_make_one_turn(resources):
    ears = ears_of(resources)
    listen(ears, track((500, spoken("wait a moment")), (2500, spoken(HOURS))))

    assert ears.finish() == f"wait a moment {HOURS}"


def test_a_phrase_is_recognised_without_its_first_word(resources):
    ears = ears_of(resources)
    listen(ears, track((500, spoken("need to change my appointment")), seconds=4))

    assert ears.finish() == "need to change my appointment"


def test_speech_outside_the_grammar_commits_but_has_no_words(resources):
    ears = ears_of(resources)
    heard = listen(ears, track((500, spoken("Judge Smith bought fresh mushrooms")), seconds=4))

    assert first_ms(heard, "committed")
    assert ears.finish() == ""


@pytest.mark.parametrize("name", EVENTS)
@pytest.mark.parametrize("faults", ["", "short-commit"])
def test_a_sound_is_not_speech_unless_the_window_closes_before_the_classifier_decides(
    resources, name, faults
):
    sound = 0.1 * EVENTS[name](np.random.default_rng(1), 8000)
    heard = listen(ears_of(resources, faults=faults), track((1000, sound), seconds=3))

    assert first_ms(heard, "loud")
    assert bool(first_ms(heard, "committed")) == bool(faults)


def test_a_horn_is_speech_to_energy_alone(resources):
    horn = track((1000, 0.1 * EVENTS["horn"](np.random.default_rng(1), 8000)), seconds=3)

    assert first_ms(listen(ears_of(resources, faults="energy-only"), horn), "committed")


@pytest.mark.parametrize("faults", ["", "no-distance-gate"])
def test_a_voice_far_under_the_callers_is_left_to_the_distance_gate(resources, faults):
    microphone = track((500, spoken("wait a moment")), (3000, spoken(HOURS) * 10 ** (-18 / 20)))
    heard = listen(ears_of(resources, faults=faults), microphone)

    assert bool(first_ms(heard[150:], "committed")) == bool(faults)


@pytest.mark.parametrize("faults", ["", "no-echo-gate", "late-echo-gate"])
def test_echo_commits_only_through_a_broken_gate(resources, faults):
    played, echo = echoing(resources, 4)

    assert bool(first_ms(listen(ears_of(resources, faults=faults), echo, played), "committed")) == bool(
        faults
    )


def test_a_short_greeting_is_enough_to_learn_that_a_line_has_no_echo(resources):
    played, _ = echoing(resources, 5)
    played[1500 * 8 : 3000 * 8] = 0
    quiet = track((3300, spoken(HOURS) * 10 ** (-18 / 20)), seconds=5)

    heard = listen(ears_of(resources), quiet, played)[3300 // 20 : 4300 // 20]

    assert sum(frame.echo for frame in heard) < 0.2 * sum(frame.loud for frame in heard)


def test_a_hotword_is_heard_from_under_the_echo(resources):
    played, echo = echoing(resources, 10)
    quiet = track((8000, spoken("operator") * 10 ** (-14 / 20)), seconds=10)

    assert first_ms(listen(ears_of(resources), echo + quiet, played), "hotword") > 8000


@pytest.mark.parametrize("at_ms", [2000, 2600, 3200])
def test_a_caller_no_louder_than_the_echo_is_heard_early_in_the_call(resources, at_ms):
    played, echo = echoing(resources, 5)
    line = spoken(CHANGE)
    quiet = track((at_ms, line * echo[8000:].std() / line.std()), seconds=5)

    assert at_ms < first_ms(listen(ears_of(resources), echo + quiet, played), "committed") < at_ms + 700


@pytest.mark.parametrize("faults", ["", "matches-prefix"])
def test_a_hotword_matches_once_it_is_whole(resources, faults):
    phrase = spoken("talk to a person")
    heard = listen(ears_of(resources, faults=faults), track((1000, phrase), seconds=3))

    assert (first_ms(heard, "hotword") < 1000 + 0.7 * len(phrase) / 8) == bool(faults)


def test_an_agent_that_does_not_understand_hears_speech_and_hotwords_but_no_other_words(resources):
    def heard(text, bargeintype):
        ears = ears_of(resources, understands=False, bargeintype=bargeintype)
        return listen(ears, track((1000, spoken(text)), seconds=4))

    sentence = heard(HOURS, "speech")

    assert any(each.committed for each in sentence)
    assert not any(each.partial or each.decoding for each in sentence)
    assert first_ms(heard("operator", "hotword"), "hotword") > 1000


@pytest.mark.parametrize("faults", ["", "noise-holds-turn"])
def test_a_turn_ends_in_steady_noise(resources, faults):
    microphone = track((1000, spoken(HOURS)), seconds=5) + steady_noise(snr_db=15, seconds=5)

    assert listen(ears_of(resources, faults=faults), microphone)[-1].voiced == bool(faults)


def test_words_are_lost_at_the_wrong_rate(resources):
    ears = ears_of(resources, faults="wrong-input-rate")
    listen(ears, track((1000, spoken(HOURS)), seconds=4))

    assert ears.finish() != HOURS


def test_speech_waits_for_a_busy_decoder(resources):
    scarce = replace(resources, decoders=DecoderPool(1))
    first, second = ears_of(scarce), ears_of(scarce)
    microphone = track((500, spoken(HOURS)), seconds=4)
    listen(first, microphone[:12000])
    assert not listen(second, microphone[:12000])[-1].partial

    first.close()
    listen(second, microphone[12000:])

    assert second.finish() == HOURS


def test_a_hotword_that_cannot_be_pronounced_is_refused(resources):
    with pytest.raises(SettingsError, match="zzxq"):
        ears_of(resources, hotwords="operator,zzxq")
