import json
import re

import pytest
from typer.testing import CliRunner

from api.cli.commands.schedule import app
from orchestrator.errors import InputError
from tests.support.cli import TALKOVER, talkover
from tests.support.housekeeping import MATRIX, YEARLY, context_on, make_due
from tests.support.server import serve
from workers.housekeeping.loop import fire_due


@pytest.fixture(scope="module", params=["--db", "--server"])
def place(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("schedules")
    if request.param == "--db":
        yield "--db", f"sqlite:///{folder}/talkover.db"
        return
    with serve(folder) as server:
        yield "--server", server.url


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "sweep.json"
    path.write_text(json.dumps(MATRIX))
    return path


def schedule(*args):
    result = CliRunner().invoke(app, [*map(str, args)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_a_schedule_is_created_listed_paused_resumed_and_deleted(place, file):
    name = "[bold]new year\u202e"
    created = schedule("create", file, "--cron", YEARLY, "--timezone", "Asia/Tokyo", "--name", name, *place)
    id_ = created.split()[1]
    assert re.search(r"\(\[bold\]new year\\u202e\) next runs at \d{4}-01-01 00:00 JST", created)
    assert ("talkover serve" in created) == (place[0] == "--db")

    assert "is paused" in schedule("pause", id_, *place)
    listed = re.split("  +", schedule("list", *place).splitlines()[1])
    assert listed == [id_, r"[bold]new year\u202e", YEARLY, "Asia/Tokyo", "paused", "-"]
    assert schedule("resume", id_, *place) == created

    schedule("delete", id_, *place)
    assert id_ not in schedule("list", *place)


def test_the_list_says_why_a_tick_started_no_run(db, db_url, file, tmp_path):
    id_ = schedule("create", file, "--cron", YEARLY, "--db", db_url).split()[1]
    make_due(db)
    fire_due(context_on(db, tmp_path, allowed_hosts="agent.invalid"), lambda: None)

    last_line = schedule("list", "--db", db_url).splitlines()[-1]

    assert last_line.startswith(f"{id_} started no run at its last tick: agent.routes.phone.url: ")


def test_problems_point_at_the_option_or_the_line_that_was_written(place, tmp_path):
    file = tmp_path / "sweep.yaml"
    file.write_text(f"agent: {json.dumps(MATRIX['agent'])}\nmatrix:\n  scenario: interupt\n")

    with pytest.raises(InputError) as refused:
        schedule("create", file, "--cron", "@daily", "--timezone", "Berlin", *place)

    assert [(problem.field, problem.file, problem.line) for problem in refused.value.problems] == [
        ("--cron", None, None),
        ("--timezone", None, None),
        ("matrix.scenario", str(file), 3),
    ]


@pytest.mark.parametrize("unknown", ["nothing", "", "../runs/x", "a?b"])
def test_an_unknown_id_is_bad_input(place, unknown):
    for command in ("pause", "resume", "delete"):
        with pytest.raises(InputError, match="there is no schedule"):
            schedule(command, unknown, *place)


def test_a_name_that_is_not_utf8_is_bad_input(place, file):
    with pytest.raises(InputError, match="--name"):
        schedule("create", file, "--cron", YEARLY, "--name", "\udcff", *place)


def test_the_installed_command_exits_2_on_a_bad_expression(tmp_path, file):
    code, output = talkover(tmp_path, "schedule", "create", file, "--cron", "0 0 2 * * *", program=TALKOVER)

    assert code == 2
    assert output.startswith("--cron: expected five fields, found 6")
