"""The caller against agents whose every time is known. A line lasts 60 ms a letter."""

import numpy as np
import pytest

from scenarios.record.recording import BrokeOff, HungUp, Said, StepMissed
from scenarios.script.model import Limits, Rules, Scenario
from tests.support.scripts import DIALOGUE, PERSONA
from tests.support.stopwatch import Stopwatch, utterance
from tests.support.virtual import place

AHEAD, PACED = 60_000, 40
ASK = {"do": "take-turn", "say": "A question"}
RESUME = {"do": "resume", "say": "And more"}
LONG_ANSWER = DIALOGUE.ask_for_long_answer


def cut_in(**fields):
    makes = {} if fields.keys() & {"press", "sound", "bystander"} else {"say": "Hold on"}
    return {"do": "cut-in", **makes, **fields}


def agent(greeting=(1000,), *replies, **settings):
    return Stopwatch(utterance(greeting), tuple(map(utterance, replies or [(4000,)])), **settings)


def unmoved(reply):
    """Its reply to the caller's first line plays on through anything."""
    return agent((1000,), reply, stop_ms=None)


def deaf(greeting, *replies, **settings):
    return agent(greeting, *replies, loud=40_000, stop_ms=None, **settings)


class Heard:
    def __init__(self, agent, *steps, script=(), **rules):
        written = Scenario(name="test", check="playback", steps=steps).script(PERSONA, DIALOGUE, None)
        self.recording = place(agent, written.model_copy(update=dict(script)), Rules(Limits(), **rules))
        self.lines = self.events(Said)
        self.texts = [line.text for line in self.lines]
        self.missed = [miss.step for miss in self.events(StepMissed)]
        assert [ending.by for ending in self.events(HungUp)] == ["caller"]

    def events(self, kind):
        return [event for event in self.recording.events if isinstance(event, kind)]

    def reply_start_ms(self, line):
        return line.end_ms + np.flatnonzero(self.recording.agent[round(line.end_ms * 8) :])[0] / 8


@pytest.mark.parametrize("ahead_ms", [AHEAD, PACED])
@pytest.mark.parametrize(("pause", "begins_ms"), [(1, 1000), (2, 2200)])
def test_a_pause_cue_speaks_150_ms_into_that_pause(ahead_ms, pause, begins_ms):
    heard = Heard(agent((1000, 400, 800, 500, 3000), ahead_ms=ahead_ms), cut_in(at={"pause": pause}))

    assert [line.start_ms for line in heard.lines] == [pytest.approx(begins_ms + 150, abs=20)]


def test_the_end_of_a_prompt_that_was_sent_ahead_is_not_a_pause():
    heard = Heard(agent((2000,), (1000, 400, 2000), ahead_ms=AHEAD), cut_in(at={"pause": 1}))

    ask, line = heard.lines
    assert line.start_ms - heard.reply_start_ms(ask) == pytest.approx(1150, abs=20)


def test_the_end_of_a_prompt_that_was_sent_ahead_is_read_from_the_buffer():
    heard = Heard(agent((2000, 500, 2500), ahead_ms=AHEAD), cut_in(at={"before_end_ms": 250}))

    assert [line.start_ms for line in heard.lines] == [pytest.approx(4750, abs=10)]


@pytest.mark.parametrize("ahead_ms", [PACED, 1000])
def test_a_paced_prompt_is_heard_once_and_drawn_again_by_the_same_turn(ahead_ms):
    heard = Heard(agent(ahead_ms=ahead_ms), ASK, cut_in(at={"before_end_ms": 1500}))

    assert heard.texts == ["A question", "A question", "Hold on"]
    assert heard.lines[2].start_ms - heard.reply_start_ms(heard.lines[1]) == pytest.approx(2500, abs=10)


def test_the_length_of_a_paced_greeting_is_not_taken_for_that_of_the_long_answer():
    heard = Heard(agent((2000,)), cut_in(at={"before_end_ms": 250}))

    assert heard.texts == [LONG_ANSWER, LONG_ANSWER, "Hold on"]
    assert heard.lines[2].start_ms - heard.reply_start_ms(heard.lines[1]) == pytest.approx(3750, abs=10)


def test_a_filler_is_not_taken_for_the_prompt_whose_length_is_wanted():
    heard = Heard(agent((1000,), (600, 1800, 4000)), ASK, cut_in(at={"before_end_ms": 1500}))

    assert heard.lines[2].start_ms - heard.reply_start_ms(heard.lines[1]) == pytest.approx(4900, abs=10)


def test_a_filler_that_is_known_to_end_within_the_stop_limit_is_let_pass():
    heard = Heard(agent((1000,), (1200, 1800, 4000), ahead_ms=AHEAD), ASK, cut_in())

    turn, line = heard.lines
    assert line.start_ms - heard.reply_start_ms(turn) == 1200 + 1800 + 1000


@pytest.mark.parametrize(("ahead_ms", "hearings"), [(AHEAD, 1), (PACED, 2)])
def test_a_word_is_placed_by_its_share_of_the_audible_time(ahead_ms, hearings):
    # Nineteen letters and spaces at 200 ms each, with a pause after ten. The word's middle is at twelve.
    cue = {"word": "CCCC", "prompt": "aaaa bbbb, cccc dddd."}
    heard = Heard(agent((1000,), (2000, 600, 1800), ahead_ms=ahead_ms), ASK, cut_in(at=cue))

    *asked, line = heard.lines
    assert len(asked) == hearings
    assert line.start_ms - heard.reply_start_ms(asked[-1]) == pytest.approx(12 * 200 + 600, abs=10)


def test_steps_in_the_same_prompt_count_from_its_start_and_never_overlap():
    heard = Heard(
        unmoved((8000,)),
        cut_in(sound="cough", at={"into_ms": 1000}),
        cut_in(bystander="Where are my keys", prompt="same", at={"into_ms": 3000}),
        cut_in(sound="door", prompt="same", at={"into_ms": 3500}),
    )

    ask, *asides = heard.lines
    made = [(line.intent, line.text, line.start_ms - heard.reply_start_ms(ask)) for line in asides]
    assert made == [
        ("sound", "cough", 1000),
        ("bystander", "Where are my keys", 3000),
        ("sound", "door", 4220),
    ]


@pytest.mark.parametrize("clears", [True, False])
@pytest.mark.parametrize("aside", [{"backchannel": True}, {"sound": "cough"}])
def test_once_the_prompt_has_stopped_an_aside_goes_into_the_next(aside, clears):
    again = cut_in(**aside, prompt="same", at={"into_ms": 3000})
    heard = Heard(agent((1000,), (8000,), clears=clears), cut_in(**aside), again)

    first, second = [line for line in heard.lines if line.step == 0][-1], heard.lines[-1]
    assert (second.step, heard.missed) == (1, [])
    assert any(1000 <= line.start_ms - heard.reply_start_ms(first) <= 1500 for line in heard.lines)


def test_a_sound_for_a_prompt_that_has_ended_is_made_in_one_that_is_drawn_for_it():
    class HearsNoNoise(Stopwatch):
        def _hear(self, frame):
            super()._hear(frame * (self.now_ms >= self._sent_until_ms))

    steps = cut_in(sound="cough"), cut_in(sound="door", prompt="same", at={"into_ms": 3000})
    heard = Heard(HearsNoNoise(utterance((1000,)), (utterance((2500,)),)), *steps)

    assert (heard.texts, heard.missed) == ([LONG_ANSWER, "cough", LONG_ANSWER, "door"], [])


@pytest.mark.parametrize(("greeting_ms", "starts_ms", "missed"), [(3000, [300], []), (200, [], [0])])
def test_a_greeting_is_never_asked_for(greeting_ms, starts_ms, missed):
    heard = Heard(agent((greeting_ms,)), cut_in(prompt="greeting", at={"into_ms": 300}))

    assert ([line.start_ms for line in heard.lines if line.intent != "ask"], heard.missed) == (
        starts_ms,
        missed,
    )


@pytest.mark.parametrize(
    ("fields", "drawn_by"),
    [({}, LONG_ANSWER), ({"queued": True}, "A question"), ({"expect": {"moves_on": True}}, "A question")],
)
def test_a_retry_draws_the_prompt_that_the_step_depends_on(fields, drawn_by):
    heard = Heard(agent((1000,), (500,), (4000,)), ASK, cut_in(**fields))

    assert heard.texts == ["A question", drawn_by, "Hold on"]


def test_after_a_protected_prompt_has_played_on_the_next_step_gets_a_prompt_of_its_own():
    class Protects(Stopwatch):
        def _hear(self, frame):
            super()._hear(frame * (self.now_ms >= 9000))

    heard = Heard(Protects(utterance((9000,))), cut_in(protected=True), cut_in())

    assert heard.texts == ["Hold on", LONG_ANSWER, "Hold on"]
    assert heard.lines[1].start_ms == pytest.approx(9000 + 3000, abs=20)


def test_a_prompt_that_plays_on_without_end_does_not_hold_the_line():
    heard = Heard(unmoved((70_000,)), cut_in(sound="cough"))

    assert (heard.missed, heard.recording.duration_ms < 30_000) == ([], True)


@pytest.mark.parametrize(
    ("fields", "script", "whole"),
    [({}, {}, False), ({"expect": {"reply_lacks": "x"}}, {}, True), ({}, {"check": "history"}, True)],
)
def test_the_whole_reply_is_heard_only_where_a_check_needs_it(fields, script, whole):
    heard = Heard(agent((6000,)), cut_in(**fields), script=script)

    heard_ms = heard.recording.duration_ms - heard.reply_start_ms(heard.lines[0])
    assert 4000 < heard_ms < 6000 if whole else 3000 < heard_ms < 3500


def test_words_that_are_wanted_are_waited_for_through_a_long_filler_and_a_tool():
    heard = Heard(agent((6000,), (3200, 3500, 2000)), cut_in(expect={"reply_has": "x"}))

    assert heard.recording.duration_ms - heard.reply_start_ms(heard.lines[0]) >= 8700 + 4000


def test_a_key_that_must_be_heard_is_left_time_for_an_agent_that_waits_for_more_keys():
    heard = Heard(agent((6000,)), cut_in(press="5", expect={"heard": True}))

    key, ask = heard.lines
    assert 6000 <= ask.start_ms - key.end_ms < 7000


def test_a_retry_after_landing_in_a_pause_comes_later_in_the_prompt():
    paused = 1040, 450, 5000
    heard = Heard(agent(paused, paused, ahead_ms=AHEAD), cut_in(at={"into_ms": 1000}))

    first, second = heard.lines
    assert second.start_ms - heard.reply_start_ms(first) >= 1300
    assert heard.missed == []


class BySentence(Stopwatch):
    """Sends 2 s at once, shortly before its audio runs out."""

    def _speak(self):
        self._sent_until_ms = max(self._sent_until_ms, self.now_ms)
        left_ms = self._sent_until_ms - self.now_ms
        self.ahead_ms = left_ms + 2000 if left_ms < 200 else 0
        return super()._speak()


def test_the_end_of_a_sentence_that_is_sent_alone_is_not_taken_for_the_prompts():
    sentences = utterance((1700, 300) * 3)
    heard = Heard(BySentence(sentences, (sentences,)), ASK, cut_in(at={"before_end_ms": 1000}))

    *_, ask, line = heard.lines
    assert line.start_ms - heard.reply_start_ms(ask) == pytest.approx(5700 - 1000, abs=40)


def test_a_key_is_owed_no_reply_so_the_caller_speaks_to_hear_that_the_call_goes_on():
    heard = Heard(agent((6000,)), cut_in(press="5"))

    key, ask = heard.lines
    assert 3000 <= ask.start_ms - key.end_ms < 3500
    assert heard.reply_start_ms(ask) < heard.recording.duration_ms


@pytest.mark.parametrize("step", [ASK, cut_in(), {"do": "listen"}])
def test_an_agent_that_does_not_greet_is_not_waited_for(step):
    heard = Heard(Stopwatch(b""), step, script={"greets": False})

    assert (heard.lines[0].start_ms, heard.missed) == (0, [])


def test_a_turns_own_pause_replaces_the_personas():
    first, second = Heard(agent(), {"do": "take-turn", "say": ["One", "Two"], "pause_ms": 250}).lines

    assert second.start_ms - first.end_ms == 250


@pytest.mark.parametrize(
    ("steps", "rules", "gap_ms"),
    [
        ([ASK, RESUME], {"endpointing_ms": 500}, 600),
        ([ASK, RESUME | {"later_ms": 150}], {"endpointing_ms": 500}, 750),
        ([ASK, ASK, RESUME], {}, 1500 - 400),
        ([ASK, RESUME], {}, 800),
        ([ASK, {"do": "resume", "sound": "cough"}], {}, 800),
    ],
)
def test_a_turn_is_resumed_between_the_endpoint_and_the_reply(steps, rules, gap_ms):
    heard = Heard(agent(endpointing_ms=1500), *steps, **rules)

    turn, resumed = heard.lines[-2:]
    assert resumed.start_ms - turn.end_ms == pytest.approx(gap_ms, abs=20)
    assert heard.reply_start_ms(resumed) < heard.recording.duration_ms


def test_a_reply_that_a_cough_cuts_short_is_waited_for_again():
    class Startled(Stopwatch):
        """Begins its reply during the cough, drops it, and never speaks again."""

        def _hear(self, frame):
            super()._hear(frame * 0)
            if self.now_ms == 4000:
                self._unsent, self._stop_at_ms = self.replies[0], 4600

    heard = Heard(Startled(utterance((1000,))), ASK, {"do": "resume", "sound": "cough"})

    assert heard.lines[1].start_ms == 1000 + 1500 + 600 + 800
    assert 4600 + 10_000 < heard.recording.duration_ms < 4600 + 11_000


def test_a_reply_that_comes_before_the_resumption_is_timed_and_the_turn_is_taken_again():
    heard = Heard(agent(endpointing_ms=700), ASK, RESUME)

    assert heard.texts == ["A question", "A question", "And more"]
    assert heard.lines[2].start_ms - heard.lines[1].end_ms == pytest.approx(0.6 * 700, abs=20)


@pytest.mark.parametrize(
    ("fields", "rules", "breaks_off"),
    [
        ({}, {}, True),
        ({"protected": True}, {}, False),
        ({"backchannel": True}, {}, False),
        ({}, {"bargein": False}, False),
        ({}, {"kill_on_barge_in": False}, False),
    ],
)
def test_the_caller_breaks_off_only_where_the_prompt_should_have_stopped(fields, rules, breaks_off):
    step = cut_in(say="Please let me say something", **fields)

    heard = Heard(deaf((6000,)), step, script={"patience_ms": 700}, **rules)

    assert bool(heard.events(BrokeOff)) is breaks_off
