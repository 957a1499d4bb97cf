import json
import re
import shlex
from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from api.cli.commands.demo import names_the_echo
from api.cli.main import app
from orchestrator.errors import InputError
from tests.support.simulated import write_run


def talkover(db_url, *args):
    result = CliRunner().invoke(app, [*args, "--db", db_url], env={"COLUMNS": "300"}, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def two_routes(version, broken):
    return [
        {"route": route, "agent_version": version, "failure_kind": "no-reply" if route == broken else None}
        for _ in range(20)
        for route in ("web", "[red]it's  $HOME")
    ]


def test_the_cause_is_printed_with_calls_to_hear_and_a_command_that_shows_it(db, db_url):
    now = datetime.now(UTC)
    write_run(db, two_routes("1", None), started_at=now - timedelta(days=9))
    run_id = write_run(db, two_routes("2", "[red]it's  $HOME"), started_at=now - timedelta(days=1))

    output = talkover(db_url, "explain")

    [cause] = json.loads(talkover(db_url, "explain", run_id, "--json", "-"))["causes"]
    assert cause["sentence"] in output
    assert f"Listen to {cause['listen'][0]}" in output
    assert "Cells over 2 runs: 1 broken, 1 stable" in output
    assert "Changed then: agent_version from 1 to 2." in output
    _, *command = shlex.split(re.search("talkover sql .*", output)[0])
    rows = json.loads(talkover(db_url, *command, "--json", "-"))
    assert sorted(list(row.values()).count(20) for row in rows) == [1, 2]
    assert "40 judged calls" in talkover(db_url, "explain", "--since", "7d")
    assert "No call failed." in talkover(db_url, "explain", "--until", "1w")
    assert "80 judged calls" in talkover(db_url, "explain", "--agent", "clinic-bot")


def test_bad_input_is_refused_and_creates_no_database(tmp_path):
    url = f"sqlite:///{tmp_path / 'mistyped.db'}"

    for args, cause in {
        ("explain",): "no database",
        ("explain", "latest", "--since", "1d"): "not both",
    }.items():
        with pytest.raises(InputError, match=cause):
            talkover(url, *args)

    assert not list(tmp_path.iterdir())


def test_a_query_is_exported_as_csv(db, db_url, tmp_path):
    write_run(db, [{"persona": "@calm", "gain_db": -6.5}])

    talkover(db_url, "sql", "SELECT persona, gain_db FROM call_results", "--csv", str(tmp_path / "a.csv"))

    assert (tmp_path / "a.csv").read_bytes() == b"persona,gain_db\r\n'@calm,-6.5\r\n"


@pytest.mark.parametrize(
    ("kind", "factors", "found"),
    [
        ("self-interrupted", {"echo_loss_db": [12]}, True),
        ("self-interrupted", {"echo_loss_db": [None]}, False),
        ("self-interrupted", {"persona": ["calm"]}, False),
        ("hung-up", {"echo_loss_db": [12]}, False),
    ],
)
def test_the_demo_accepts_only_echo_as_the_cause_of_self_interruption(kind, factors, found):
    assert names_the_echo({"causes": [{"failure_kind": kind, "factors": factors}]}) is found
