import pytest

from orchestrator.store.service.schedules import list_schedules
from tests.support.pages import MATRIX_TEXT, form_actions, text_of, typed_in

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
