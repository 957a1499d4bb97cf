import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from personas.words.english import objection, spelled_out

SAID = {
    "It was $42.50.": "It was forty-two dollars and fifty cents.",
    "$1, $0.05 or $1,200": "one dollar, five cents or one thousand two hundred dollars",
    "£3.5 or £0.01": "three pounds and fifty pence or one penny",
    "€1.5 million": "one point five million euros",
    "12500 dollars": "twelve thousand five hundred dollars",
    "at 3:05 p.m. or 9am": "at three oh five P.M or nine A.M",
    "3:00, 14:00, 14:30, 00:00": "three o'clock, fourteen hundred, fourteen thirty, midnight",
    "March 3, 2026": "March third twenty twenty-six",
    "on the 21st of May": "on the twenty-first of May",
    "on 2 Feb 2005": "on the second of February two thousand five",
    "2026-01-02": "January second twenty twenty-six",
    "25/12/1905": "December twenty-fifth nineteen oh five",
    "I may 3 times": "I may three times",
    "the 2nd or 113th": "the second or one hundred thirteenth",
    "(415) 555-0123": "four one five, five five five, zero one two three",
    "+44 20 7946 0958": "plus four four, two zero, seven nine four six, zero nine five eight",
    "10 000 or 1 200 000": "ten thousand or one million two hundred thousand",
    "agent 007": "agent zero zero seven",
    "my pin is 4821": "my pin is four eight two one",
    "94107 or 25000": "nine four one zero seven or twenty-five thousand",
    "seat 12A on BA249": "seat one two eigh on B eigh two four nine",
    "-5, 0.25 and 15%": "minus five, zero point two five and fifteen percent",
    "a 2-hour slot in #4": "a two-hour slot in number four",
    "Yeah, I'm her mum": "Yeah, I'm her mum",
}


@pytest.mark.parametrize(("written", "said"), SAID.items())
def test_a_figure_is_spelled_as_it_is_said(written, said):
    assert objection(written, locale="en_US") is None
    assert spelled_out(written, locale="en_US") == said


def test_a_british_voice_puts_the_day_first_and_says_and():
    said = spelled_out("105 on 2026-01-02", locale="en_GB")

    assert said == "one hundred and five on the second of January twenty twenty-six"


@pytest.mark.parametrize(
    "form",
    [
        *("01/02/2026", "1/2/26", "1/2", "3-5", "5kg", "25:61", "1.2.3", "1990s", "½", "¥500", "$5k", "1,23"),
        *("2026-02-30", "February 30", "9" * 20 + ".5"),
    ],
)
def test_a_form_with_no_one_reading_is_named_with_the_fix(form):
    problem = objection(f"Make it {form} please", locale="en_US")

    assert repr(form) in problem.cause
    assert "Fix: write it in words" in str(problem)


@pytest.mark.parametrize("sound", ["mm-hm", "Mm-hmm", "mhm", "uh-huh", "uh huh", "Hmm", "mmm", "shh"])
def test_a_sound_that_piper_cannot_make_is_refused(sound):
    problem = objection(f"{sound}, go on", locale="en_US")

    assert repr(sound) in problem.cause
    assert "yeah" in problem.fix


@pytest.mark.parametrize("word", ["спасибо", "你好", "مرحبا", "ありがとう"])
def test_an_english_voice_is_refused_another_script_but_not_accents(word):
    assert repr(word) in objection(f"Well {word} then", locale="en_GB").cause
    assert objection(word, locale="ru_RU") is None
    assert objection("A naïve café on Große Straße", locale="en_GB") is None


def test_a_voice_of_another_language_is_never_given_english_numbers():
    assert "write it in words" in objection("Zimmer 12", locale="de_DE").fix


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*"0012359$£%:/-., +#A", "pm", "th", "May ", "2026", "000"]), max_size=9))
def test_what_is_accepted_reaches_the_voice_with_no_figure_left(pieces):
    text = "".join(pieces)

    if objection(text, locale="en_US") is None:
        assert not set(spelled_out(text, locale="en_US")) & set("0123456789$£")


def test_planning_loads_nothing_heavy():
    code = (
        "import sys; from personas.model import Persona, unspeakable;"
        "assert unspeakable(Persona(name='p'), '$4.50 on March 3') is None;"
        "assert not {'numpy', 'httpx'} & set(sys.modules)"
    )

    subprocess.run([sys.executable, "-c", code], check=True)
