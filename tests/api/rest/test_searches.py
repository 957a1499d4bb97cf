import pytest

from orchestrator.settings import Settings
from orchestrator.store.calls.searches import add_round, read_search
from orchestrator.store.retention import forget_audio
from tests.support.cli import matrix
from tests.support.html import read_page, rows_of, text_of
from tests.support.rest import problem
from tests.support.search import holding
from tests.support.searches import SELF_INTERRUPTED, play_round, trips_on_echo
from tests.support.specs import make_plan, make_spec
from tests.support.stored import PASS, rows
from workers.housekeeping.loop import advance_searches

URL, WORDS = "ws://127.0.0.1:8765/ws", "Tell me about zebras"
ECHOES = matrix(
    URL, cap=3, preset=["clean", "speakerphone"], repeats=12, dialogue={"ask_for_long_answer": WORDS}
)
SETTINGS = matrix(
    URL,
    cap=3,
    route={"parameters": {"e": "{endpointing_ms}", "s": "{settings.start_secs}"}},
    endpointing_ms=[900, 300],
    **{"settings.start_secs": [0.2, 0.5]},
)


def fussy(call):
    is_right = (call.settings.endpointing_ms, call.settings.custom["start_secs"]) == (900, 0.5)
    return PASS if is_right else SELF_INTERRUPTED


def carried_through(client, db, run_id, agent):
    """Each round is chosen by a server that knows only what is stored, as after a restart."""
    while client.get(f"/v1/runs/{run_id}").json()["progress"]["unfinished"]:
        assert play_round(db, run_id, agent) <= 3
        advance_searches(db, Settings(), lambda: None)
    return client.get(f"/v1/runs/{run_id}/search").json()


def failed_run(client, db, written=ECHOES, agent=trips_on_echo):
    run_id = client.post("/v1/runs", json=written).json()["id"]
    play_round(db, run_id, agent)
    return run_id


def test_a_search_says_its_budget_and_any_server_carries_it_through_within_the_cap(api, db):
    started = api.post("/v1/searches/tune", params={"calls": 20}, json=SETTINGS)

    assert (started.status_code, started.json()["search"]) == (
        201,
        {"kind": "tune", "most_calls": 20, "calls": 0},
    )
    found = carried_through(api, db, started.json()["id"], fussy)
    assert found["recommended"] == {"endpointing_ms": 900, "settings.start_secs": 0.5}
    assert [(found["calls"],)] == rows(db, "SELECT count(*) FROM attempts")
    assert found["calls"] <= 20
    assert "endpointing_ms 900 and settings.start_secs 0.5" in text_of(
        read_page(api, f"/runs/{found['run_id']}")
    )


def test_a_server_that_saw_an_earlier_round_adds_nothing(api, db):
    run_id = api.post("/v1/searches/margin", json=matrix(URL, cap=3)).json()["id"]
    play_round(db, run_id, trips_on_echo)
    with db.read() as connection:
        seen = read_search(connection, run_id)
    advance_searches(db, Settings(), lambda: None)

    add_round(db, seen, make_plan(1), [([0, 1], make_spec(purpose="margin"))])

    assert rows(db, "SELECT count(*) FROM calls WHERE purpose = 'margin'") == [(6,)]


@pytest.mark.parametrize(
    ("written", "agent", "button", "said"),
    [
        (
            ECHOES,
            trips_on_echo,
            "Isolate the cause, in at most 80",
            "The cause of self-interrupted is echo_loss_db 12 ",
        ),
        (
            ECHOES,
            trips_on_echo,
            "Find the edge of echo_loss_db, in at most 32",
            "Fails with echo_loss_db below 3",
        ),
        (
            SETTINGS,
            fussy,
            "Tune the settings, in at most 40",
            "Use endpointing_ms 900 and settings.start_secs 0.5",
        ),
    ],
    ids=["isolate", "margin", "tune"],
)
def test_a_button_beside_a_cause_starts_one_search_however_often_it_is_pressed(
    lite, lite_db, written, agent, button, said
):
    page = read_page(lite, f"/runs/{failed_run(lite, lite_db, written, agent)}")
    (form,) = (each for each in page.iter("form") if button in text_of(each))

    first, again = (
        lite.post(form.get("action"), data={"once": form.find("input").get("value")}) for _ in range(2)
    )

    assert first.url == again.url
    carried_through(lite, lite_db, first.url.path.rpartition("/")[2], agent)
    shown = read_page(lite, first.url.path)
    assert said in text_of(shown)
    assert len(rows_of(shown.find(".//*[@aria-label='Probes']"))) >= 6


def test_a_search_loses_its_words_to_retention_and_goes_with_the_run_that_it_came_from(
    lite, lite_db, tmp_path
):
    run_id = failed_run(lite, lite_db)
    found = carried_through(lite, lite_db, lite.post("/v1/runs/latest/isolate").json()["id"], trips_on_echo)
    assert WORDS in str(found["matrix"])
    assert "max_rate" in lite.get(f"/runs/{found['run_id']}").text

    for each in (run_id, found["run_id"]):
        forget_audio(lite_db, each)

    kept = lite.get(f"/v1/runs/{found['run_id']}/search").json()
    assert (kept["causes"], kept["matrix"]) == (found["causes"], None)
    assert not holding(lite_db, tmp_path / "none", WORDS)
    assert "retention" in problem(lite.post("/v1/runs/latest/isolate"))["cause"]
    assert lite.delete(f"/v1/runs/{run_id}").status_code == 204
    assert rows(lite_db, "SELECT id FROM runs UNION SELECT run_id FROM searches") == []


def test_a_search_stops_once_its_host_is_no_longer_allowed(lite, lite_db):
    run_id = lite.post("/v1/searches/tune", json=SETTINGS).json()["id"]
    play_round(lite_db, run_id, fussy)

    advance_searches(lite_db, Settings(allowed_hosts="agent.invalid"), lambda: None)

    found = lite.get(f"/v1/runs/{run_id}/search").json()
    assert (found["status"], found["calls"]) == ("cancelled", 5)
    assert "cut short: agent.routes.phone.url" in found["summary"][-1]


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("/v1/searches/tune", ECHOES, "matrix"),
        ("/v1/searches/tune?budget=10", SETTINGS, "budget"),
        ("/v1/searches/margin?vary=echo", ECHOES, "vary"),
        ("/v1/searches/margin", matrix("ws://agent.invalid/ws"), "agent.routes.phone.url"),
        ("/v1/runs/latest/isolate?cause=2", None, "cause"),
    ],
)
def test_what_cannot_be_searched_is_refused(lite, lite_db, path, body, field):
    run_id = failed_run(lite, lite_db, ECHOES | {"repeats": 1})

    assert problem(lite.post(path, json=body))["field"] == field
    assert problem(lite.get(f"/v1/runs/{run_id}/search"), 404)
