import pytest

from orchestrator.store.service.schedules import add_schedule, get_schedule, list_schedules
from orchestrator.store.service.tokens import Scope, create_token
from tests.support.housekeeping import MATRIX
from tests.support.pages import MATRIX_TEXT, form_actions, text_of, typed_in
from tests.support.rest import bearer, problem

FORM = {"name": "", "cron": "30 4 * * *", "timezone": "Asia/Tokyo", "matrix": MATRIX_TEXT}


def test_a_schedule_is_added_paused_resumed_and_deleted_by_the_pages_own_buttons(site):
    client, db = site

    def press(button):
        return client.post(form_actions(client.get("/schedules"))[button], follow_redirects=True)

    page = text_of(client.post("/schedules/new", data=FORM, follow_redirects=True))
    assert "nightly 30 4 * * * Asia/Tokyo" in page
    assert "19:30 UTC" in page
    history = f"/history?schedule={list_schedules(db)[0].id}"
    assert f'href="{history}"' in client.get("/schedules").text
    assert "nightly" in text_of(client.get(history))
    assert "paused" in text_of(press(0))
    assert list_schedules(db)[0].paused
    assert "19:30 UTC" in text_of(press(0))
    assert "No schedules yet" in text_of(press(1))


def test_each_problem_is_shown_by_its_field_or_line_and_nothing_typed_is_lost(site):
    client, db = site
    text = MATRIX_TEXT.replace("interrupt", "interupt")

    page = client.post("/schedules/new", data=FORM | {"cron": "61 * * * *", "matrix": text})

    assert "Cron cron :" in text_of(page, 422)
    assert "9 scenario: interupt matrix.scenario :" in text_of(page, 422)
    assert 'value="61 * * * *"' in page.text
    assert typed_in(page) == text
    assert list_schedules(db) == []


@pytest.mark.parametrize("text", ["", "just words", "a: [", "[1]"])
def test_text_that_is_no_matrix_is_refused_and_kept(site, text):
    page = site[0].post("/schedules/new", data=FORM | {"matrix": text})

    assert "Fix:" in text_of(page, 422)
    assert typed_in(page) == text


def test_a_schedules_matrix_is_shown_edited_and_checked_without_losing_a_tick(site):
    client, db = site
    client.post("/schedules/new", data=FORM)
    [before] = list_schedules(db)
    page = f"/schedules/{before.id}"
    assert f'href="{page}"' in client.get("/schedules").text
    text = typed_in(client.get(page))

    refused = client.post(page, data=FORM | {"matrix": text.replace("car", "cra")})
    assert "matrix.preset[1] :" in text_of(refused, 422)
    assert typed_in(client.get(page)) == text
    assert client.post(page, data=FORM | {"matrix": text.replace("car", "cafe")}).status_code == 303

    after, matrix = get_schedule(db, before.id)
    assert (after, matrix["matrix"]["preset"]) == (before, ["clean", "cafe"])
    assert client.post("/schedules/none", data=FORM).status_code == 404
    reader = bearer(create_token(db, "reader", Scope.READ))
    assert "preset: [clean, cafe]" in text_of(client.get(page, headers=reader))
    assert client.post(page, data=FORM, headers=reader).status_code == 403


def test_a_stored_credential_is_neither_shown_nor_replaced_by_its_mask(site):
    client, db = site
    route = MATRIX["agent"]["routes"]["phone"] | {"headers": {"Authorization": "Bearer abcdef123456"}}
    stored = MATRIX | {"agent": {"name": "bot", "routes": {"phone": route}}}
    schedule = add_schedule(db, name="old", cron="0 2 * * *", timezone="UTC", matrix=stored, paused=False)
    text = typed_in(client.get(f"/schedules/{schedule.id}"))
    shown = client.get(f"/v1/schedules/{schedule.id}").json()["matrix"]

    saved = client.post(f"/schedules/{schedule.id}", data=FORM | {"matrix": text})
    edited = client.patch(f"/v1/schedules/{schedule.id}", json={"matrix": shown | {"repeats": 2}})

    assert "abcdef123456" not in text
    assert "{secret.NAME}" in problem(edited)["fix"]
    now, matrix = get_schedule(db, schedule.id)
    assert (saved.status_code, now.cron, matrix) == (303, FORM["cron"], stored)
