from datetime import datetime
from zoneinfo import ZoneInfo

from orchestrator.store.calls.runs import cancel_run
from tests.support.housekeeping import MATRIX, YEARLY
from tests.support.stored import PASS, scored_run

NEW = {"cron": YEARLY, "matrix": MATRIX}


def local(schedule):
    return f"{datetime.fromisoformat(schedule['next_at']).astimezone(ZoneInfo(schedule['timezone'])):%H:%M}"


def test_a_schedule_is_created_changed_paused_resumed_and_deleted(api):
    created = api.post("/v1/schedules", json=NEW | {"cron": "15 9 * * *"})
    made = created.json()
    path = f"/v1/schedules/{made['id']}"
    assert (created.status_code, made["name"], made["timezone"], local(made)) == (
        201,
        "sweep",
        "UTC",
        "09:15",
    )
    assert api.get(path).json() == made | {"matrix": MATRIX}

    moved = api.patch(path, json={"timezone": "Asia/Kathmandu"}).json()
    assert (moved["timezone"], local(moved)) == ("Asia/Kathmandu", "09:15")
    assert api.post(f"{path}/pause").json() == moved | {"paused": True, "next_at": None}
    assert api.patch(path, json={"cron": "5 7 * * *"}).json()["next_at"] is None
    assert local(api.post(f"{path}/resume").json()) == "07:05"

    assert api.delete(path).status_code == 204
    assert api.get("/v1/schedules").json() == {"items": [], "next": None}


def test_paging_gives_every_schedule_once_though_the_cursor_s_own_is_deleted(api):
    ids = [api.post("/v1/schedules", json=NEW | {"paused": True}).json()["id"] for _ in range(3)]

    first = api.get("/v1/schedules", params={"limit": 2}).json()
    api.delete(f"/v1/schedules/{first['items'][-1]['id']}")
    second = api.get("/v1/schedules", params={"limit": 2, "after": first["next"]}).json()

    assert [each["id"] for each in first["items"] + second["items"]] == ids
    assert second["next"] is None
    assert len(api.get("/v1/schedules?after=%00").raise_for_status().json()["items"]) == 0


def test_bad_requests_name_every_wrong_field_and_store_nothing(api):
    elsewhere = MATRIX | {"webhook": {"url": "https://hooks.invalid/", "secret": "HOOK"}}
    cases = [
        (
            {"cron": "@daily", "timezone": "Berlin", "matrix": MATRIX | {"repeats": 0}},
            "cron timezone matrix.repeats",
        ),
        ({}, "cron matrix"),
        (NEW | {"matrix": "sweep.yaml"}, "matrix"),
        (NEW | {"matrix": elsewhere}, "matrix.webhook.url"),
        (NEW | {"paused": "maybe"}, "paused"),
        (NEW | {"name": "a\0b"}, "name"),
        (NEW | {"name": "x" * 201}, "name"),
        (NEW | {"cron": 5}, "cron"),
        (NEW | {"timezon": "UTC"}, "timezon"),
    ]
    for body, fields in cases:
        refused = api.post("/v1/schedules", json=body)

        assert refused.status_code == 422
        assert {problem["field"] for problem in refused.json()["problems"]} == set(fields.split())
    assert api.get("/v1/schedules").json()["items"] == []


def test_a_bad_change_leaves_the_schedule_as_it_was(api):
    made = api.post("/v1/schedules", json=NEW | {"paused": True}).json()

    for change in (
        {"paused": False, "cron": "* *"},
        {"timezone": "Mars"},
        {"matrix": MATRIX | {"repeats": 0}},
        [],
        "text",
    ):
        assert api.patch(f"/v1/schedules/{made['id']}", json=change).status_code == 422

    assert api.get("/v1/schedules").json()["items"] == [made]


def test_an_unknown_schedule_is_not_found(api):
    for unknown in ("nothing", "%00", "%ED%A0%80"):
        for method, tail in (
            ("GET", ""),
            ("PATCH", ""),
            ("DELETE", ""),
            ("POST", "/pause"),
            ("POST", "/resume"),
        ):
            answer = api.request(method, f"/v1/schedules/{unknown}{tail}", json={})

            assert answer.status_code == 404
            assert "there is no schedule" in answer.json()["problems"][0]["cause"]


def test_a_run_s_webhook_shows_how_its_delivery_stands(api, db):
    hooked = MATRIX | {"webhook": {"url": "http://127.0.0.1:8765/hook", "secret": "HOOK"}}
    run_id = api.post("/v1/runs", json=hooked).json()["id"]
    path = f"/v1/runs/{run_id}/webhook"
    untried = {"tries": 0, "next_at": None, "delivered_at": None, "last_error": None}

    assert api.get(path).json() == {"status": "waiting"} | untried
    cancel_run(db, run_id)
    assert api.get(path).json()["status"] == "sending"
    assert api.get(f"/v1/runs/{scored_run(db, [PASS])}/webhook").status_code == 404
