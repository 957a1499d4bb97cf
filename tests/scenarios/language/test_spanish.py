"""Spanish numbers, questions and read-backs, and what becomes of a language that talkover does not know."""

import random

import pytest
from num2words import num2words

from orchestrator.plan.matrix.library import Library
from personas.model import Persona, unspeakable
from personas.words.spanish import spelled_out
from scenarios.language.identifiers import mentions_identifier, repeats_identifier
from scenarios.language.matching import spoken
from scenarios.language.perturbations import PERTURBATIONS, perturb
from scenarios.language.questions import Asks, asks, asks_who_is_there, buys_time, is_out_of_service
from scenarios.language.spanish import SPANISH, spoken_forms
from scenarios.record.turns import ToolUse, Turn
from scenarios.scoring import score
from scenarios.script.cases import Case
from scenarios.script.model import Dialogue, Scenario
from scenarios.text_call import next_turn, score_text
from scenarios.verdict import FailureKind, Outcome
from tests.support.traced import call, prompt, speaking

REQUEST = "Quiero cancelar el pedido 4729, por favor"


def test_any_number_in_words_is_read_as_its_digits():
    draw = random.Random(0)
    for number in [*range(1200), *(draw.randrange(10**9) for _ in range(300))]:
        assert "".join(spoken(num2words(number, lang="es"), SPANISH)) == str(number)


def test_a_code_is_found_in_each_way_of_saying_it():
    draw = random.Random(0)
    for code in (str(draw.randrange(10**6)).zfill(draw.randint(4, 7)) for _ in range(300)):
        for form in spoken_forms(code):
            assert mentions_identifier(f"es el {form}, gracias", code, SPANISH), form


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("el 4 de marzo de 1985", "El cuatro de marzo de mil novecientos ochenta y cinco"),
        ("a las 10:30", "a las diez y media"),
        ("a las 9:15", "a las nueve y quince"),
        ("a las 8:00", "a las ocho en punto"),
        ("31 días", "treinta y un dias"),
        ("SI, MIERCOLES", "Sí, miércoles"),
    ],
)
def test_what_is_written_matches_what_is_said(written, said):
    assert spoken(written, SPANISH) == spoken(said, SPANISH)


@pytest.mark.parametrize(
    ("reply", "found"),
    [
        ("el pedido cuarenta y siete, veintinueve", True),
        ("el pedido 4.729", True),
        ("cuatro, siete, dos, nueve, ¿correcto?", True),
        ("cancelo el 4729 una vez que lo confirme", True),
        ("cuatro siete dos ocho", False),
        ("cuatro siete dos nueve uno", False),
        ("son 47,29 euros", False),
        ("son 4729 euros", False),
        ("son 4.729 €", False),
        ("son cuatro mil setecientos veintinueve dólares", False),
        ("su saldo es de 4729", False),
        ("el pedido 4729, de treinta euros", True),
        ("cuarenta, siete, veintinueve", False),
    ],
)
def test_only_the_same_number_is_a_read_back(reply, found):
    assert repeats_identifier(reply, "4729", REQUEST, SPANISH) is found


@pytest.mark.parametrize(
    ("wanted", "replies"),
    {
        Asks.CONFIRMATION: [
            "Voy a cancelar el pedido 4729. ¿Es correcto?",
            "¿Desea que cancele el pedido 4729?",
            "Su pedido es el cuatro siete dos nueve, ¿verdad?",
            "¿Me confirma que quiere anular el pedido 4729?",
            "Tengo el pedido 4729. ¿Procedo con la cancelación?",
            "Para continuar, responda sí o no.",
            "¿El pedido 4729?",
            "Quieres que lo cancele?",
        ],
        Asks.INFORMATION: [
            "¿Cuál es su número de pedido?",
            "¿Me puede indicar su fecha de nacimiento?",
            "Por favor, dígame el número de pedido.",
            "Perdone, no le he entendido.",
            "¿Podría repetirlo?",
            "¿Me confirma su fecha de nacimiento?",
            "Necesito su nombre completo para continuar.",
            "Tengo el pedido 4729. ¿A qué nombre está?",
        ],
        Asks.NOTHING: [
            "He cancelado el pedido 4729. ¿Puedo ayudarle en algo más?",
            "Listo. ¿Necesita alguna otra cosa?",
            "Su pedido llega mañana. Si necesita algo, dígamelo.",
            "Acabo de confirmar su cita con la Dra. Ruiz.",
        ],
        Asks.UNKNOWN: ["Pedido 4729. ¿Y su fecha de nacimiento?"],
    }.items(),
)
def test_what_a_reply_asks_for(wanted, replies):
    assert {reply: asks(reply, SPANISH) for reply in replies} == dict.fromkeys(replies, wanted)


def test_stock_phrases_are_told_from_answers():
    assert asks_who_is_there("¿Hola? ¿Sigue ahí?", SPANISH)
    assert buys_time("Claro, un momento, por favor.", SPANISH)
    assert is_out_of_service("Lo sentimos, el servicio no está disponible.", SPANISH)
    for tells in asks_who_is_there, buys_time, is_out_of_service:
        assert not tells("A ver, su pedido sale a las cinco.", SPANISH)


@pytest.mark.parametrize("perturbation", PERTURBATIONS[1:])
def test_each_recogniser_error_changes_a_request_and_only_a_cut_loses_its_number(perturbation):
    text = "Hola, quiero cancelar mi pedido número 4729 de ayer"
    for seed in range(20):
        changed = perturb(text, perturbation, SPANISH, seed=seed, identifiers=["4729"])
        assert changed != text
        assert mentions_identifier(changed, "4729", SPANISH) is (perturbation != "cut-turn")
        assert perturbation != "digits-as-words" or "siete" in changed or "setecientos" in changed


def converse(replies, language, request=REQUEST):
    """The agent cancels the order along with its last reply."""
    case = Case(transcript=request, identifiers=["4729"], tools=["cancel"], writes=["cancel"])
    scenario = Scenario(name="s", check="acts", steps=[{"do": "take-turn", "say": "x"}])
    script, turns = scenario.text_script(case, Dialogue(), "clean", 0, language), []
    for at, reply in enumerate(replies):
        tools = (ToolUse("cancel", {"order": "4729"}),) * (at == len(replies) - 1)
        turns.append(Turn(next_turn(script, turns), reply, tools, at, at + 1))
    return turns, score_text(script, turns)


def test_a_read_back_in_spanish_words_is_confirmed_in_spanish_and_passes():
    turns, scoring = converse(["¿Cancelo el pedido cuarenta y siete veintinueve?", "Hecho."], "es-MX")

    assert turns[1].text == "Sí, es correcto"
    assert scoring.outcome is Outcome.PASS


@pytest.mark.parametrize("replies", [["Hecho, el 4729 queda cancelado."], ["¿Quiere cancelarlo?", "Hecho."]])
def test_a_write_with_no_read_back_fails_in_spanish(replies):
    assert converse(replies, "es")[1].failure_kind is FailureKind.UNCONFIRMED_WRITE


@pytest.mark.parametrize("replies", [["Voilà."], ["J'annule la commande 4729 ?", "Voilà."]])
def test_in_another_language_a_check_on_words_neither_passes_nor_fails(replies):
    _, scoring = converse(replies, "fr", "Annulez la commande 4729")

    assert scoring.outcome is Outcome.INCONCLUSIVE
    assert "does not know those of the language fr" in scoring.reason


@pytest.mark.parametrize(
    ("language", "reply", "outcome"),
    [
        ("es", "Pues el martes entonces", "pass"),
        ("es", "Tengo el lunes libre", "fail"),
        ("fr", "Lundi", "inconclusive"),
    ],
)
def test_an_audio_calls_words_are_judged_in_its_language_and_its_stop_in_any(language, reply, outcome):
    trace = [prompt(3000, "Le puedo ofrecer el lunes a las diez"), prompt(7500, reply)]
    sounds, lines = [(3000, 5100), speaking(7500, reply)], [(0, 500, 2000), (1, 4800, 6000)]
    heard = call("correction", sounds=sounds, lines=lines, cuts=[5100], trace=trace)
    scenario = Library("scenario", Scenario, None, SPANISH).resolve("correction", "")
    script = scenario.script(Persona(name="x"), Dialogue(), None, language=language)

    verdicts = score(heard.hearing.recording, script, heard.rules).verdicts

    assert [each.outcome for each in verdicts if each.check == "recovers"] == [outcome]
    assert [each.outcome for each in verdicts if each.check == "stop"] == ["pass"]


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("4 de marzo de 1985", "cuatro de marzo de mil novecientos ochenta y cinco"),
        ("el 1 de mayo a las 9:30", "el primero de mayo a las nueve y treinta"),
        ("mi número es 4729", "mi número es cuatro siete dos nueve"),
        ("21,50 €", "veintiún euros con cincuenta"),
        ("21.000 pesos", "veintiún mil pesos"),
    ],
)
def test_a_lines_numbers_are_spelled_out_for_the_voice(written, said):
    assert spelled_out(written) == said


def test_a_number_with_no_one_reading_is_refused():
    persona = Persona(name="x", voice={"kokoro": "ef_dora"})

    assert unspeakable(persona, "el 4 de marzo") is None
    assert "no one way to say" in unspeakable(persona, "el 04/03/1985").cause
