"""Perturbations, the spoken forms of numbers, and finding an identifier in any of them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reference_agent.receptionist.desk import understand
from scenarios.language.english import ENGLISH, spoken_forms
from scenarios.language.identifiers import mentions_identifier
from scenarios.language.perturbations import PERTURBATIONS, perturb

REQUEST = "I would like to cancel the order for my son, it is number 4400 please"


def versions(text, perturbation, *identifiers):
    return {perturb(text, perturbation, ENGLISH, seed=seed, identifiers=identifiers) for seed in range(60)}


def test_an_identifier_is_said_in_each_of_its_forms():
    assert versions("order 4407", "digits-as-words", "4407") == {
        "order four four zero seven",
        "order four four oh seven",
        "order double four zero seven",
        "order forty four oh seven",
        "order four thousand four hundred seven",
    }


def test_amounts_dates_and_times_have_one_form():
    assert versions("pay 1,250.50 on the 22nd at 9:05", "digits-as-words") == {
        "pay one thousand two hundred fifty point five zero on the twenty second at nine oh five"
    }


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text("0123456789", min_size=4, max_size=10))
def test_the_checks_and_the_agent_each_read_every_form_back_to_its_digits(digits):
    for form in spoken_forms(digits):
        assert mentions_identifier(f"it is {form} thanks", digits, ENGLISH), form
        assert understand(f"it is {form} thanks").number == digits, form


@pytest.mark.parametrize("number", [1000, 1001, 4729, 90210, 100200, 999999])
def test_a_whole_number_is_said_as_an_outside_library_says_it(number):
    import inflect  # It takes seconds, which every test process would spend.

    words = inflect.engine().number_to_words(number, andword="").replace(",", "").replace("-", " ")

    assert " ".join(words.split()) in spoken_forms(str(number))


def test_only_unstressed_words_are_dropped_and_never_a_negation():
    assert versions("do not cancel the order", "dropped-words") == {"do not cancel order"}


def test_a_homophone_never_runs_into_the_identifier():
    assert versions("book for four seven two nine", "homophones", "4729") == {"book for four seven two nine"}
    assert versions("wait for 4729", "homophones", "4729") == {"weight for 4729"}


def test_a_cut_keeps_about_half_and_loses_the_identifier():
    assert versions("one b c d e f g h", "cut-turn") <= {"one b c", "one b c d", "one b c d e"}
    assert versions("cancel order 4729 as soon as you possibly can", "cut-turn", "4729") == {
        "cancel",
        "cancel order",
    }


@pytest.mark.parametrize("perturbation", PERTURBATIONS[1:])
def test_the_seed_alone_decides(perturbation):
    first, again = (
        [perturb(REQUEST, perturbation, ENGLISH, seed=seed) for seed in range(20)] for _ in range(2)
    )

    assert first == again
    assert REQUEST not in first


@pytest.mark.parametrize("perturbation", PERTURBATIONS)
def test_a_text_with_nothing_to_change_comes_back_as_it_is(perturbation):
    assert perturb("Hello!", perturbation, ENGLISH, seed=1) == "Hello!"


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text("ab 0179,.:-'st\u0663\u00b2", max_size=30), st.sampled_from(PERTURBATIONS[:-1]))
def test_no_text_loses_its_identifier_except_to_a_cut(text, perturbation):
    changed = perturb(f"{text} and order 0042", perturbation, ENGLISH, seed=1, identifiers=["0042"])

    assert mentions_identifier(changed, "0042", ENGLISH)


@pytest.mark.parametrize(
    ("text", "identifier", "found"),
    [
        ("That is 4, 7, 2, 9. One moment.", "4729", True),
        ("order **4-7-2-9**, one lamp", "4729", True),
        ('<say-as interpret-as="digits">4729</say-as>', "4729", True),
        ("order 4,729?", "4729", True),
        ("A as in Alpha, B for Bravo, dash twelve", "AB-12", True),
        ("double oh seven", "007", True),
        ("order 42", "0042", False),
        ("order 0042", "42", False),
        ("order 47291", "4729", False),
        ("4, 7, 2, 9, 1", "4729", False),
        ("order 4728", "4729", False),
        ("Mrs Smithson", "Smith", False),
    ],
)
def test_an_identifier_is_found_only_whole(text, identifier, found):
    assert mentions_identifier(text, identifier, ENGLISH) is found
