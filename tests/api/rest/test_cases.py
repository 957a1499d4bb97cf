from orchestrator.plan.inputs.cases import MAX_CASE_BYTES
from tests.support.rest import problem
from tests.support.texts import text_matrix

URL = "http://127.0.0.1:8765/text"


def post(client, name, content):
    return client.post("/v1/cases", params={"name": name}, content=content)


def test_a_matrix_runs_the_cases_that_were_uploaded(lite):
    kept = post(lite, "mine.csv", b"Transcript;Identifiers\nCancel 0042;0042\nHello;\n").json()

    run = lite.post("/v1/runs", json=text_matrix(URL, kept["reference"])).json()

    calls = lite.get(f"/v1/runs/{run['id']}/calls").json()["items"]
    assert kept["count"] == 2
    assert sorted((call["kind"], call["case_name"]) for call in calls) == [
        ("text", "Cancel 0042"),
        ("text", "Hello"),
    ]


def test_a_bad_or_oversized_file_is_refused(lite):
    assert "leading zeros" in post(lite, "a.csv", b"transcript,identifiers\nCancel 0042,42\n").text
    assert post(lite, "a.csv", b"a" * (MAX_CASE_BYTES + 1)).status_code == 413


def test_a_text_route_is_held_to_the_allowed_hosts(lite):
    refused = lite.post("/v1/runs", json=text_matrix("http://agent.invalid/text", {"transcript": "Hello"}))

    assert "may not connect to agent.invalid:80" in str(problem(refused))
