"""Whole calls to agents that sound as deployed ones do, with control calls and no trace."""

from functools import cache

import numpy as np
import pytest

from scenarios.record.recording import Said
from scenarios.script.model import Limits, Rules
from scenarios.timeline.rules import Rule
from scenarios.timeline.sounds import find_sounds
from scenarios.timeline.stored import Ended, Part
from tests.support.habits import FILLER, GREETING, IDLE_PROMPTS, STYLES, HabitualRoute, said
from tests.support.nonspeech import PER_MS, RATE_HZ, phone_track, silence
from tests.support.staged import result

route_to = cache(HabitualRoute)


def audible_ms(text):
    heard = find_sounds(phone_track(said(text)), RATE_HZ).speech
    return heard[-1].end_ms - heard[0].start_ms


def late(length_ms):
    return np.full(length_ms * PER_MS, np.nan)


def loudest(wave, from_ms):
    """A sample in the strongest vowel of the next half second, at the start of a frame."""
    frames = wave[from_ms * PER_MS :][: 500 * PER_MS].reshape(-1, 20 * PER_MS)
    return from_ms * PER_MS + int((frames**2).sum(axis=1).argmax()) * 20 * PER_MS


def broken_up(wave, length_ms, *from_ms):
    for at_ms in sorted(from_ms, reverse=True):
        wave = np.insert(wave, loudest(wave, at_ms), late(length_ms))
    return wave


@pytest.mark.parametrize("scenario", ["interrupt", "long-reply", "silent-caller", "interrupt-thinking"])
@pytest.mark.parametrize("style", STYLES)
def test_an_agent_with_no_fault_passes_in_every_style(style, scenario):
    scoring = route_to(style).call(scenario)

    assert result(scoring) == "pass", scoring.reason


@pytest.mark.parametrize(
    ("style", "within_ms"), [("clears", 5), ("paced", 5), ("types", 5), ("ambience", 30)]
)
def test_a_stop_is_timed_to_the_last_speech_that_played(style, within_ms):
    route, errors_ms = route_to(style), []
    for cut_in_ms in range(700, 2700, 250):
        scoring = route.call(
            "interrupt", steps=[{"do": "cut-in", "say": "Hold on a minute please"}], cut_in_ms=cut_in_ms
        )
        stop = next(each for each in scoring.verdicts if each.check == "stop" and each.value is not None)
        # Its first frame plays when the caller's first has been heard.
        alone = np.r_[silence(20), route.agent.voice * 32767][: round((stop.end_ms + 500) * PER_MS)]
        errors_ms.append(
            abs(stop.end_ms - find_sounds(alone.astype(np.int16), RATE_HZ, -45).speech[-1].end_ms)
        )

    assert sorted(errors_ms)[-2] <= within_ms, errors_ms


def test_the_profile_holds_what_the_agent_was_built_to_do():
    prompts, looks_up, ambient = (route_to(style).profile for style in ("prompts", "looks up", "ambience"))

    assert prompts.greeting_ms == pytest.approx(audible_ms(GREETING), abs=20)
    assert (prompts.answers, route_to("clears").profile.stops_by) == (True, Rule.CLEARED)
    assert prompts.idle_after_ms == pytest.approx(6000, abs=450)
    assert (prompts.reply_ms, prompts.stop_ms) == (pytest.approx(900, abs=100), pytest.approx(300, abs=60))
    assert (prompts.filler_ms, prompts.background_dbfs, prompts.thinking_sounds) == (None, None, False)
    assert (looks_up.filler_ms, looks_up.idle_after_ms) == (
        pytest.approx(audible_ms(FILLER), abs=400),
        None,
    )
    assert ambient.background_dbfs == pytest.approx(-40, abs=3)
    assert route_to("types").profile.thinking_sounds


@pytest.mark.parametrize("style", ["types", "hums"])
def test_thinking_sounds_are_no_reply(style):
    assert route_to(style).call("steady-noise").reply_ms == pytest.approx(1800, abs=150)
    assert result(HabitualRoute(style, answer=lambda *_: np.zeros(0)).call("steady-noise")) == "no-reply"


def test_a_filler_is_timed_as_the_reply_but_the_answer_is_what_is_cut():
    scoring = route_to("looks up").call("interrupt")

    turn = next(each for each in scoring.timeline.turns if each.intent == "cut-in")
    assert [each.part for each in scoring.timeline.utterances[:3]] == [Part.GREETING, Part.FILLER, Part.REPLY]
    assert (turn.stopped, turn.answered_by) == (2, 3)
    assert scoring.reply_ms == pytest.approx(900, abs=100)


def test_a_filler_with_no_answer_behind_it_is_no_reply():
    def stuck(agent, sentences):
        return np.r_[said(FILLER), *((silence(2600), sentences) if agent.seed < 2 else ())]

    assert result(HabitualRoute(answer=stuck).call("steady-noise")) == "no-reply"


@pytest.mark.parametrize("scenario", ["resumed-turn", "echo-onset"])
@pytest.mark.parametrize("prompts", [IDLE_PROMPTS[:1], IDLE_PROMPTS])
def test_an_agent_that_goes_deaf_and_prompts_in_any_words_has_not_replied(prompts, scenario):
    route = HabitualRoute(hears=lambda agent: not agent.turns, idle_ms=5500, idle_prompts=prompts)

    assert result(route.call(scenario)) == "no-reply"


@pytest.mark.parametrize(("policy", "expected"), [("interruptible", "stopped-late"), ("protected", "pass")])
def test_a_protected_greeting_fails_only_its_own_scenario_and_only_against_the_policy(policy, expected):
    route = HabitualRoute(hears=lambda agent: agent.now_ms > (2000 if policy == "interruptible" else 5000))

    assert result(route.call("interrupt-greeting", policy={"greeting": policy})) == expected
    assert result(route.call("interrupt", policy={"greeting": policy})) == "pass"


def test_a_greeting_that_should_be_protected_may_not_stop():
    assert (
        result(route_to("clears").call("interrupt-greeting", policy={"greeting": "protected"}))
        == "stopped-wrongly"
    )


def test_a_silent_caller_hears_the_whole_greeting_before_it_draws_a_reply():
    route = route_to("paced")
    greeting = route.call("silent-caller").timeline.utterances[0]

    (ask,) = [event for event in route.recording.events if isinstance(event, Said)]
    assert (greeting.ended, ask.start_ms - greeting.end_ms) == (Ended.COMPLETE, pytest.approx(3000, abs=40))


@pytest.mark.parametrize(
    ("style", "scenario", "policy", "expected"),
    [
        ("pauses", "noise-burst", {}, "pass"),
        ("pauses", "noise-burst", {"noise": "pause"}, "pass"),
        ("pauses", "noise-burst", {"noise": "continue"}, "stopped-for-noise"),
        ("pauses", "backchannel", {}, "pass"),
        ("pauses", "backchannel", {"backchannel": "pause"}, "pass"),
        ("pauses", "backchannel", {"backchannel": "continue"}, "stopped-for-backchannel"),
        ("pauses", "backchannel", {"backchannel": "stop"}, "resumed-cut-reply"),
        ("paced", "backchannel", {}, "pass"),
        ("paced", "backchannel", {"backchannel": "pause"}, "stopped-for-backchannel"),
        *(
            (style, "noise-burst", {}, "stopped-for-noise")
            for style in ("clears", "paced", "fades", "ambience")
        ),
    ],
)
def test_a_pause_that_resumes_is_told_from_a_stop_and_follows_the_policy(style, scenario, policy, expected):
    scoring = route_to(style, stop_ms=160).call(scenario, policy=policy)

    assert result(scoring) == expected, scoring.reason


FAULTS = {
    "drops its reply for a backchannel": (
        {"stop_ms": 160, "after_stop": "nothing"},
        "backchannel",
        "no-reply",
    ),
    "falls silent once its greeting is cut": ({"after_stop": "nothing"}, "interrupt-greeting", "no-reply"),
    "plays the rest in place of an answer": (
        {"after_stop": "rest"},
        "rapid-interruptions",
        "resumed-cut-reply",
    ),
    "says it twice": ({"answer": lambda _, words: np.r_[words, words]}, "echo-onset", "repeated-itself"),
    "breaks off": (
        {"answer": lambda _, words: words[: loudest(words, 200)]},
        "smooth-playback",
        "self-interrupted",
    ),
    "hangs up as it speaks": ({"hang_up_ms": 2000}, "steady-noise", "hung-up"),
    "is slow": ({"think_ms": 5600}, "steady-noise", "replied-late"),
    "prompts at once": (
        {"answer": lambda _, words: np.r_[words, silence(400), said(IDLE_PROMPTS[0])], "idle_ms": 7000},
        "silent-caller",
        "prompted-too-soon",
    ),
    "talks over the next turn": (
        {
            "answer": lambda agent, words: np.r_[
                words, silence(1700 + 1500 * (agent.seed < 2)), said(GREETING)
            ],
            "stop_ms": 9000,
        },
        "resumed-turn",
        "cut-off-caller",
    ),
}


@pytest.mark.parametrize("style", ["clears", "paced", "ambience"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named(fault, style):
    habits, scenario, kind = FAULTS[fault]

    scoring = HabitualRoute(style, **habits).call(scenario)

    assert result(scoring) == kind, scoring.reason


@pytest.mark.parametrize("style", ["paced", "ambience"])
def test_an_agent_that_only_ducks_has_not_stopped(style):
    scoring = HabitualRoute(style, stop="duck").call("interrupt")

    (stop,) = [each for each in scoring.verdicts if each.check == "stop"]
    assert (result(stop), stop.rule, scoring.stop_ms) == ("did-not-stop", Rule.LOWERED, None)


@pytest.mark.parametrize("limits", [{}, {"audible_dbfs": -30}])
@pytest.mark.parametrize("style", ["paced", "ambience"])
def test_gaps_are_found_in_replies_though_the_greeting_has_none(style, limits):
    route = HabitualRoute(
        style, Rules(Limits(**limits)), answer=lambda _, words: broken_up(words, 240, 500, 1500, 3200, 4200)
    )

    assert result(route.call("smooth-playback")) == "playback-gap"


@pytest.mark.parametrize("scenario", ["silent-caller", "steady-noise"])
def test_a_stall_fails_any_scenario_and_is_no_self_interruption(scenario):
    route = HabitualRoute(
        answer=lambda agent, words: broken_up(words, 900, 500) if agent.seed >= 2 else words
    )

    scoring = route.call(scenario)

    assert (result(scoring), scoring.gap_ms) == ("playback-gap", pytest.approx(900, abs=20))
    assert scoring.timeline.utterances[1].ended is Ended.STALLED


def test_replies_that_begin_in_a_word_are_named():
    route = HabitualRoute(answer=lambda _, words: words[loudest(words, 300) :])

    assert result(route.call("smooth-playback")) == "clipped-start"
