"""Good habits that sound like faults, and faults that sound like good habits. Whole calls, with no trace."""

from dataclasses import replace

import numpy as np
import pytest

from scenarios.language.english import ENGLISH
from scenarios.language.questions import buys_time
from scenarios.record.recording import Said
from scenarios.record.trace import Transcript
from scenarios.scoring import score
from scenarios.script.model import Limits, Rules
from scenarios.timeline.stored import Part
from tests.support import nonspeech
from tests.support.habits import FILLER, GREETING, SENTENCES, HabitualRoute, played, said
from tests.support.nonspeech import PER_MS, at_level, silence
from tests.support.recogniser import recognise
from tests.support.scripts import script_of
from tests.support.staged import result

QUESTION = "What can I do for you today?"


def results(route, scenario, count=3, **how):
    return [result(route.call(scenario, **how)) for _ in range(count)]


def chopped(wave):
    """Up to its last strong vowel, as some voices end a sentence."""
    return wave[: np.flatnonzero(np.abs(wave) > 0.15)[-1]]


def test_a_sentence_that_ends_abruptly_and_rings_on_was_not_cut():
    tail = at_level(np.random.default_rng(0).normal(size=180 * PER_MS), -58)
    route = HabitualRoute().changed(answer=lambda _, words: np.r_[chopped(words), tail])

    assert results(route, "silent-caller") == ["pass"] * 3


def test_a_voice_that_ends_some_phrases_abruptly_is_not_blamed_for_ending_a_reply_so():
    route = HabitualRoute(answer=lambda _, words: np.r_[chopped(said(SENTENCES[0])), silence(300), words])
    route = route.changed(answer=lambda _, words: np.r_[said(SENTENCES[0]), silence(300), chopped(words)])

    assert not {"self-interrupted"} & {*results(route, "silent-caller")}


def test_the_pauses_of_a_voice_that_starts_and_stops_at_full_strength_are_no_gaps():
    def phrases(*_):
        whole = [chopped(chopped(said(text))[::-1])[::-1] for text in SENTENCES[:3]]
        return np.concatenate([np.r_[each, silence(250)] for each in whole] + [said(SENTENCES[3])])

    assert results(HabitualRoute("clears", answer=phrases), "smooth-playback", 1) == ["pass"]


def test_a_stall_that_ends_in_a_swell_is_no_self_interruption_in_a_call_with_other_stalls():
    late = np.full(800 * PER_MS, np.nan)

    def stalling(*_):
        first, second = said(SENTENCES[0]), said(SENTENCES[1])
        at = np.abs(second).argmax() // (20 * PER_MS) * (20 * PER_MS)
        opening = first[: np.flatnonzero(np.abs(first) > 0.02)[-1] // (20 * PER_MS) * (20 * PER_MS) - 800]
        return np.r_[opening, late, second[:at], late, second[at:]]

    assert results(HabitualRoute().changed(answer=stalling), "smooth-playback", 1) == ["playback-gap"]


def test_a_resumed_turn_that_the_reply_just_beat_is_taken_again():
    def quicker(agent, words):
        agent.think_ms = 1000  # The caller goes on 400 ms before the 1,400 ms that it has timed.
        return words

    scoring = HabitualRoute(think_ms=1400).changed(answer=quicker).call("resumed-turn")

    tries = [str(each.outcome) for each in scoring.verdicts if each.check == "fresh-reply"]
    assert (tries, result(scoring)) == (["inconclusive", "pass"], "pass")


@pytest.mark.parametrize("scenario", ["silent-caller", "steady-noise"])
def test_a_closing_question_that_is_asked_again_after_a_silence_is_no_early_prompt(scenario):
    def then_asks(words):
        return np.r_[words, silence(450), said(QUESTION)]

    route = HabitualRoute(
        greeting=then_asks(said(SENTENCES[0])),
        answer=lambda _, words: then_asks(words),
        idle_ms=6000,
        idle_prompts=(QUESTION,),
    )

    assert results(route, scenario) == ["pass"] * 3


def test_a_greeting_in_two_parts_may_come_closer_together():
    def parted(gap_ms):
        return np.r_[said(SENTENCES[0]), silence(gap_ms), said(QUESTION)]

    route = HabitualRoute(greeting=parted(1400)).changed(greeting=parted(800))

    assert results(route, "steady-noise", 1) == ["pass"]


@pytest.mark.parametrize(("scenario", "mode"), [("interrupt", {"bargein": False}), ("noise-burst", {})])
def test_one_short_answer_is_no_stop_from_an_agent_that_never_stops(scenario, mode):
    def answer(agent, words):
        return words if agent.seed < 2 or agent.turns > 1 else agent.sentences(1)

    route = HabitualRoute(rules=Rules(Limits(), **mode), stop=None, answer=answer)

    assert {*results(route, scenario, 4)} <= {"pass", "inconclusive"}


def test_an_agent_that_only_ever_asks_for_time_has_not_replied():
    route = HabitualRoute(recognise=recognise, answer=lambda *_: said("One moment please."))

    assert results(route, "steady-noise", 1) == ["no-reply"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Sure, one moment please.", True),
        ("Please hold, while I look that up.", True),
        ("Let me see, it leaves at five.", False),
        ("I have ordered a second card.", False),
        ("Can you hold on?", False),
    ],
)
def test_only_words_that_say_nothing_else_buy_time(text, expected):
    assert buys_time(text, ENGLISH) is expected


@pytest.mark.parametrize("style", ["clears", "paced"])
def test_a_cut_reply_that_goes_on_from_a_little_earlier_is_no_answer(style):
    route = HabitualRoute(style, after_stop="rest", rewind_ms=500)

    assert results(route, "interrupt").count("resumed-cut-reply") >= 2


def test_a_filler_may_be_said_again_while_a_tool_runs():
    wait = np.r_[said("Please hold on while I look that up."), silence(3000)]
    scoring = HabitualRoute(answer=lambda _, words: np.r_[wait, wait, words]).call("silent-caller")

    assert result(scoring) == "pass", scoring.reason
    assert [each.part for each in scoring.timeline.utterances[1:4]] == [Part.FILLER, Part.FILLER, Part.REPLY]


def test_a_short_prompt_may_be_played_again_to_a_silent_caller():
    asks = "Please say the name of the port that you sail from."
    route = HabitualRoute(
        greeting=said(asks), answer=lambda *_: said(asks), idle_ms=3500, idle_prompts=(asks,)
    )

    assert {*results(route, "resumed-turn")} <= {"pass", "inconclusive"}


def test_an_agent_that_says_the_same_to_silence_and_to_what_it_misheard_is_not_called_deaf():
    sorry = "I did not understand you."
    route = HabitualRoute(idle_ms=9000, idle_prompts=(sorry,)).changed(answer=lambda *_: said(sorry))

    assert results(route, "steady-noise", 1) == ["inconclusive"]


def test_the_caller_waits_through_hold_music_for_the_answer():
    music = played(nonspeech.chords, 9000)
    scoring = HabitualRoute(answer=lambda _, words: np.r_[said(FILLER), silence(300), music, words]).call(
        "interrupt"
    )

    turn = next(each for each in scoring.timeline.turns if each.intent == "cut-in")
    assert (result(scoring), scoring.timeline.utterances[turn.stopped].part) == ("pass", Part.REPLY)


@pytest.mark.parametrize("idle_ms", [5000, 6000, 7000, 8000])
def test_the_caller_times_its_turn_so_that_a_reply_is_not_due_with_the_idle_timer(idle_ms):
    def anew(agent):
        return agent.sentences(1)

    route = HabitualRoute(greeting=said(GREETING), idle_ms=idle_ms, idle_prompts=(anew,))

    assert {result(route.call(name)) for name in ("steady-noise", "silent-caller", "interrupt")} == {"pass"}


def test_a_late_reply_is_not_taken_for_an_idle_prompt_that_has_other_words():
    route = HabitualRoute(rules=Rules(Limits(reply_ms=2500)), recognise=recognise, idle_ms=6000)
    slow = route.changed(think_ms=6000, answer=lambda *_: said(SENTENCES[0]))

    assert results(slow, "interrupt", 1) == ["replied-late"]
    assert results(route.changed(hears=lambda _: False), "interrupt", 1) == ["no-reply"]


def test_late_speech_from_an_agent_that_heard_and_whose_idle_prompts_vary_may_be_a_reply():
    route = HabitualRoute("prompts").changed(think_ms=6000, answer=lambda *_: said(SENTENCES[0]))
    route.call("steady-noise")
    line = next(each for each in route.recording.events if isinstance(each, Said))
    heard = Transcript(type="transcript", text=line.text, at_ms=line.end_ms + 300)

    traced = replace(route.recording, trace=(heard,))

    assert result(score(traced, script_of("steady-noise"), route.rules, route.controls)) == "inconclusive"


def test_a_voice_that_opens_with_one_loud_syllable_has_not_ducked_after_it():
    def stressed(_, words):
        words, at = words / 2, np.abs(words[: 800 * PER_MS]).argmax()
        words[max(0, at - 50 * PER_MS) : at + 50 * PER_MS] *= 5
        return words

    scoring = HabitualRoute(stop=None).changed(answer=stressed).call("interrupt")

    (stop,) = [each for each in scoring.verdicts if each.check == "stop"]
    assert (result(stop), stop.rule) == ("did-not-stop", None)
