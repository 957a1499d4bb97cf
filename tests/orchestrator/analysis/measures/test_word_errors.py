"""Word error rates, from stored counts."""

from dataclasses import replace

from orchestrator.analysis.measures.rates import word_error_rates
from personas.model import Persona
from tests.support.specs import make_spec
from tests.support.stored import ERROR, PASS, scored_run


def test_words_are_pooled_for_each_value_and_void_calls_are_left_out(db):
    calls = [("calm", PASS, 30, 0), ("calm", PASS, 10, 4), ("soft", PASS, 10, 5)]
    calls += [("soft", ERROR, 10, 10), ("mute", PASS, None, None)]
    results = [
        (make_spec(persona=Persona(name=name), repeat=n), replace(base, words_said=words, word_errors=errors))
        for n, (name, base, words, errors) in enumerate(calls, 1)
    ]
    run_id = scored_run(db, results)

    with db.read() as connection:
        rates = word_error_rates(connection, run_id)

    assert [(each.by, each.value, each.calls, each.rate) for each in rates] == [
        ("persona", "soft", 1, 5 / 10),
        ("persona", "calm", 2, 4 / 40),
        ("preset", "clean", 3, 9 / 50),
        ("codec", "none", 3, 9 / 50),
    ]
