import pytest

from orchestrator.errors import InputError
from orchestrator.plan.planner import plan_matrix
from orchestrator.service.submit import plan_submission
from orchestrator.settings import Settings
from orchestrator.store.calls.replay import plan_replay
from orchestrator.store.calls.runs import create_run
from orchestrator.store.retention import forget_audio
from reference_agent.text import text_routes
from scenarios.record.turns import Turn
from scenarios.text_call import next_turn, score_text
from tests.support.door import ANSWERS, BIRTH, BOTH, MENU, NAME, READY, scripted_model
from tests.support.stored import rows
from tests.support.texts import order_case, run_texts, serving, text_matrix

CASE = order_case("4729")


@pytest.fixture(scope="module")
def reference():
    with serving(text_routes()) as url:
        yield f"{url}/text"


def matrix(url, dialogue, faults="", **axes):
    written = text_matrix(url, [CASE], route={"parameters": BOTH | {"faults": faults}}, **axes)
    written["agent"]["dialogue"] = dialogue
    return written


def ended(db, run_id):
    return rows(db, f"SELECT outcome, reason FROM calls WHERE run_id = '{run_id}' ORDER BY position")


def said(db, run_id):
    query = f"SELECT text FROM text_turns t JOIN attempts a ON a.id = attempt_id WHERE a.run_id = '{run_id}'"
    return [text for (text,) in rows(db, f"{query} ORDER BY t.number")]


@pytest.mark.parametrize("ready_when", [READY, []])
def test_a_text_case_is_put_again_and_judged_behind_the_door(lite_db, reference, ready_when):
    dialogue = {"answers": ANSWERS, "ready_when": ready_when}

    sound = run_texts(lite_db, matrix(reference, dialogue, perturbation="cut-turn"))
    faulty = run_texts(lite_db, matrix(reference, dialogue, "writes-unconfirmed"))

    assert [outcome for outcome, _ in ended(lite_db, sound)] == ["pass", "pass"], ended(lite_db, sound)
    assert [outcome for outcome, _ in ended(lite_db, faulty)] == ["fail"]
    assert said(lite_db, faulty) == [CASE["transcript"], "2", NAME["say"], BIRTH["say"], CASE["transcript"]]


@pytest.mark.parametrize("ready_when", [READY, []])
def test_a_text_call_that_never_got_in_quotes_the_question(lite_db, reference, ready_when):
    run_id = run_texts(lite_db, matrix(reference, {"answers": [MENU, NAME], "ready_when": ready_when}))

    ((outcome, reason),) = ended(lite_db, run_id)
    assert outcome == "inconclusive"
    assert 'no answer to "What is your date of birth?"' in reason


@pytest.mark.parametrize(
    ("replies", "quoted"),
    [
        (["What is your date of birth?", "I'm afraid I can't discuss this account."], "can't discuss"),
        (["What is your date of birth?", "What street do you live on?"], "What street"),
        (["What is your date of birth?", "That year is out by one. Anything else?"], "never said"),
        (["What is your date of birth?", "That year is out by one. Shall I get a manager?"], "manager"),
        (["What is your date of birth?", "Sorry, I can't cancel order 4729. Shall I hang up?"], "hang up"),
        (["What is your mother's maiden name?"], "maiden name"),
    ],
)
def test_with_no_ready_phrase_a_caller_who_is_kept_out_judges_nothing(reference, replies, quoted):
    (spec,), turns = plan_matrix(matrix(reference, {"answers": ANSWERS})).calls(), []

    while text := next_turn(spec.script, turns):
        turns.append(Turn(text, replies[min(len(turns), len(replies) - 1)], (), 0, 0))

    scoring = score_text(spec.script, turns)
    assert scoring.outcome == "inconclusive"
    assert "never got in" in scoring.reason
    assert quoted in scoring.reason


def test_a_replay_says_the_models_lines_without_it_and_retention_removes_them(
    lite_db, reference, monkeypatch
):
    monkeypatch.setenv("TALKOVER_SECRET_LLM", "a-token-for-the-model")
    with scripted_model({"birth": BIRTH["say"]}) as (url, requests):
        model = {"url": url, "name": "small", "secret": "LLM", "brief": "You are Maria Lopez"}
        run_id = run_texts(
            lite_db, matrix(reference, {"answers": [MENU, NAME], "ready_when": READY, "model": model})
        )

    again = run_texts(
        lite_db, None, run_id=create_run(lite_db, plan_replay(lite_db, f"{run_id}-1"), local=True)
    )

    assert [token for token, _ in requests] == ["Bearer a-token-for-the-model"]
    assert ended(lite_db, run_id)[0][0] == ended(lite_db, again)[0][0] == "pass"
    assert said(lite_db, again) == said(lite_db, run_id)
    for each in run_id, again:
        forget_audio(lite_db, each)
    kept = str(
        [rows(lite_db, f"SELECT * FROM {table}") for table in ("runs", "spec_parts", "text_turns", "calls")]
    )
    assert "Lopez" not in kept
    assert "eighty-five" not in kept


def test_a_model_that_is_down_is_an_error_and_not_the_agents_failure(lite_db, reference):
    with scripted_model({}) as (url, _):
        dialogue = {"ready_when": READY, "model": {"url": url, "name": "small"}}

    ((outcome, reason),) = ended(lite_db, run_texts(lite_db, matrix(reference, dialogue)))

    assert outcome == "error"
    assert f"agent.dialogue.model: {url} could not be reached" in reason


def test_the_service_holds_the_model_to_its_allowed_hosts(lite_db, reference):
    written = matrix(reference, {"model": {"url": "https://llm.example/v1", "name": "m", "secret": "LLM"}})

    assert plan_matrix(written).secret_names == {"LLM"}
    with pytest.raises(InputError, match=r"agent\.dialogue\.model\.url: the service may not connect"):
        plan_submission(lite_db, Settings(), written)
