"""The typed client against a real server."""

import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from talkover_client import Check, Client, TalkoverError

from orchestrator.store.db.database import open_database
from scenarios.verdict import FailureKind, Outcome, Verdict
from tests.support.cli import matrix
from tests.support.server import serve
from tests.support.sockets import dead_port
from tests.support.stored import FAIL, PASS, scored_run

TOKEN = "a-token-of-sixteen-or-more"
LATE = Verdict("stop", Outcome.FAIL, "stopped too late", 1000, 1900, 900, FailureKind.STOPPED_LATE)
LABELLED = "latest:branch=fix/a b?"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    db = open_database(url := f"sqlite:///{folder / 'talkover.db'}")
    scored_run(db, [PASS, replace(FAIL, verdicts=(LATE,)), PASS], labels={"branch": "fix/a b?"})
    db.close()
    with (
        serve(folder, {"TALKOVER_DATABASE_URL": url, "TALKOVER_TOKEN": TOKEN}) as server,
        Client(server.url, TOKEN) as client,
    ):
        yield client


def test_a_run_and_its_calls_are_read_across_pages(client):
    run = client.wait(LABELLED)
    (failed,) = client.calls(run.id, {"outcome": ["fail", "error"]})

    assert (run.status, run.gate.status, run.progress.outcomes["pass"]) == ("finished", "failed", 2)
    assert run.created_at <= run.finished_at <= datetime.now(UTC)
    assert [each.id for each in client.runs({"label": "branch=fix/a b?"})] == [run.id]
    assert [each.columns["repeat"] for each in client.calls(run.id, {"limit": 2})] == [1, 2, 3]
    assert (failed.columns["repeat"], failed.checks) == (2, None)
    assert client.call(failed.call_id).checks == [
        Check("stop", "fail", "stopped-late", LATE.reason, 900, 1000, 1900)
    ]
    assert json.loads(client.report(LABELLED, "report.json"))["run_id"] == run.id


def test_a_run_is_submitted_cancelled_and_deleted(client):
    with dead_port(listening=True) as port:
        run = client.submit(matrix(f"ws://127.0.0.1:{port}/ws", repeats=2))
        with pytest.raises(TimeoutError):
            client.wait(run.id, timeout_s=0)
        client.cancel(run.id)

        assert client.wait(run.id).status == "cancelled"
    client.delete(run.id)
    with pytest.raises(TalkoverError, match="HTTP 404"):
        client.run(run.id)


def test_a_refusal_gives_the_line_field_cause_and_fix(client, tmp_path):
    route = "{protocol: twilio, url: 'ws://127.0.0.1:1/ws'}"
    file = tmp_path / "m.yaml"
    file.write_text(f"agent: {{name: bot, routes: {{phone: {route}}}}}\nmatrix: {{scenario: interupt}}")

    with pytest.raises(TalkoverError, match=r"line 2: matrix.scenario.*interupt.*Fix: .*interrupt") as raised:
        client.submit(file)

    assert (raised.value.status, raised.value.problems[0].line) == (422, 2)


def test_a_wrong_token_or_address_is_named(client):
    with Client(client.url, "wrong") as stranger, pytest.raises(TalkoverError, match="HTTP 401"):
        stranger.run("latest")
    with dead_port() as port, pytest.raises(TalkoverError, match="cannot reach"):
        Client(f"http://127.0.0.1:{port}").run("latest")
    with pytest.raises(TalkoverError, match="http://HOST:PORT"):
        Client("localhost:8000")
