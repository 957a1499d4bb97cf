import pytest

from scenarios.language.english import ENGLISH
from scenarios.language.matching import match, places, spoken


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("4729", "four seven two nine"),
        ("4,729", "four thousand seven hundred and twenty-nine"),
        ("47 29", "forty seven twenty nine"),
        ("10:15", "ten fifteen"),
        ("10:05 a.m.", "ten oh five AM"),
        ("8:00", "eight o'clock"),
        ("the 23rd", "the twenty third"),
        ("415-273-0062", "four one five two seven three zero zero six two"),
        ("20 0", "twenty zero"),
        ("I\u2019d say it isn't", "I would say it is not"),
        ("Yeah.", "yes"),
    ],
)
def test_the_written_and_the_spoken_form_are_the_same_words(written, said):
    assert spoken(written, ENGLISH) == spoken(said, ENGLISH)


@pytest.mark.parametrize(("one", "other"), [("Tuesday", "Thursday"), ("Monday", "Sunday"), ("15", "fifty")])
def test_words_that_sound_alike_stay_apart(one, other):
    assert not places(f"how about {one} then", other, ENGLISH)


def test_a_misspelling_still_matches():
    assert match("my appointment was cancelled", "my apointment was canceled", ENGLISH).found == 1


def test_a_long_phrase_may_lack_a_word_but_a_number_may_not_lack_a_digit():
    assert places("well we open on every weekday", "we are open on every weekday", ENGLISH) == [1]
    assert not places("it is 4152 3986", "415273986", ENGLISH)


def test_empty_texts_are_like_nothing():
    assert not match("", "", ENGLISH).alike
    assert not match("yes", "...", ENGLISH).alike
    assert not places("yes", "_", ENGLISH)
