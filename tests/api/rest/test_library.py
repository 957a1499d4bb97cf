import pytest

from tests.support.rest import MATRIX, pages, problem

KINDS = [("personas", "calm"), ("presets", "clean"), ("scenarios", "interrupt")]


@pytest.mark.parametrize(("kind", "base"), KINDS)
def test_an_entry_is_added_edited_listed_and_deleted(lite, kind, base):
    added = lite.post(f"/v1/{kind}", json={"name": "añadido 1", "extends": base})
    path = added.headers["Location"]
    edited = lite.put(path, json=lite.get(path).json() | {"description": "mine"})
    listed = [entry for page in pages(lite, f"/v1/{kind}", limit=1) for entry in page]

    assert (added.status_code, edited.status_code) == (201, 200)
    assert [entry for entry in listed if not entry["built_in"]] == [
        {"name": "añadido 1", "extends": base, "description": "mine", "built_in": False}
    ]
    assert base in [entry["name"] for entry in listed]
    assert "PUT" in problem(lite.post(f"/v1/{kind}", json={"name": "añadido 1"}), 409)["fix"]
    assert [lite.delete(path).status_code, lite.delete(path).status_code] == [204, 404]


@pytest.mark.parametrize(("kind", "name"), KINDS)
def test_a_built_in_entry_is_read_only(lite, kind, name):
    path = f"/v1/{kind}/{name}"
    entry = lite.get(path).json()

    for answer in (lite.put(path, json=entry), lite.post(f"/v1/{kind}", json=entry), lite.delete(path)):
        assert "built in" in problem(answer, 409)["cause"]


def test_a_run_keeps_the_entry_that_it_was_planned_with(api):
    assert api.put("/v1/personas/fast", content="rate: 1.5").status_code == 201
    matrix = MATRIX | {"matrix": MATRIX["matrix"] | {"persona": "fast"}}
    key = {"Idempotency-Key": "k"}
    run_id = api.post("/v1/runs", json=matrix, headers=key).json()["id"]
    api.delete("/v1/personas/fast")

    call_id = api.get("/v1/calls?persona=fast").json()["items"][0]["call_id"]
    assert api.get(f"/v1/calls/{call_id}").json()["spec"]["persona"]["rate"] == 1.5
    assert api.post("/v1/runs", json=matrix, headers=key).json()["id"] == run_id
    assert problem(api.post("/v1/runs", json=matrix))["field"] == "matrix.persona"


def test_a_wrong_entry_is_refused_at_its_line_and_not_stored(lite):
    found = problem(lite.put("/v1/personas/fast", content="description: x\nrate: 9\n"))

    assert (found["field"], found["line"]) == ("rate", 2)
    assert lite.get("/v1/personas/fast").status_code == 404
