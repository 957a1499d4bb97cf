"""A prompt whose text comes in parts is one prompt."""

import pytest

from scenarios.record.trace import PromptStarted
from tests.support.traced import call, event, prompt, speaking


def more(at_ms, text, **fields):
    return event("prompt_text", at_ms, text=text, **fields)


def texts(*trace, sounds=((1000, 9000),)):
    timeline = call("interrupt", sounds=sounds, trace=trace)
    return [each.text for each in timeline.trace if isinstance(each, PromptStarted)]


@pytest.mark.parametrize(
    "trace",
    [
        [prompt(1000, "One."), more(2000, "Two."), more(3000, " Three.")],
        [prompt(1000, None, id="a"), more(1000, "One. Two.", id="a"), more(3000, "Three.", id="a")],
        [more(500, "One.", id="a"), prompt(1000, None, id="a"), more(3000, "Two. Three.", id="a")],
        [prompt(1000, "One.", id="a"), prompt(2000, "Two.", id="a"), prompt(3000, "Three.", id="a")],
        [prompt(1000, "One.", id="a"), prompt(2000, "One. Two.", id="a"), more(3000, "Three.")],
    ],
)
def test_parts_are_joined(trace):
    assert texts(*trace) == ["One. Two. Three."]


def test_a_late_part_goes_to_the_prompt_that_it_names():
    trace = prompt(1000, "One.", id="a"), prompt(2000, "Three.", id="b"), more(3000, "Two.", id="a")

    assert texts(*trace) == ["One. Two.", "Three."]


def test_an_id_that_is_used_again_is_a_new_prompt_after_an_end_or_a_silence_or_with_the_same_text():
    first, second = prompt(1000, "One.", id="a"), prompt(5000, "Two.", id="a")

    assert texts(first, event("prompt_ended", 4000, id="a"), second) == ["One.", "Two."]
    assert texts(first, second, sounds=[(1000, 2000), (5000, 6000)]) == ["One.", "Two."]
    assert texts(first, prompt(5000, "One.", id="a")) == ["One.", "One."]


def test_prompts_whose_text_is_partial_do_not_slow_the_agents_pace():
    whole = "Thank you for calling the clinic, where we are glad to help you with anything at all"
    (_, first_ms), (_, second_ms) = sounds = speaking(0, whole), speaking(9000, whole)
    ends = event("prompt_ended", first_ms), event("prompt_ended", second_ms)

    timeline = call("interrupt", sounds=sounds, trace=[prompt(0, whole), prompt(9000, whole[:64]), *ends])

    assert timeline.words.pace == pytest.approx(1000 / 60, rel=0.03)
