import json
from contextlib import closing
from functools import partial

from orchestrator.store.db.database import open_database
from tests.support.cli import matrix, rows, talkover
from tests.support.server import serve
from tests.support.simulated import write_run
from tests.support.sockets import Served, serving
from tests.support.stopwatch import Stopwatch, utterance

TOKEN = {"TALKOVER_TOKEN": "a-token-of-some-length"}


def test_compare_prints_and_writes_what_changed(tmp_path):
    with closing(open_database(url := f"sqlite:///{tmp_path}/runs.db")) as db:
        old = write_run(db, [{"stop_ms": 200}] * 10, labels={"branch": "main"})
        write_run(db, [{"agent": "another"}], labels={"branch": "main"})
        write_run(db, [{"stop_ms": 900, "failure_kind": "stopped-late"}] * 10)

    code, output = talkover(
        tmp_path, "compare", "latest:branch=main", "latest", "--db", url, "--json", "c.json"
    )

    assert code == 0, output
    assert f"Regression against run {old}: overall" in output
    assert "slower, mean +700 ms" in output
    assert json.loads((tmp_path / "c.json").read_text())["same_configuration"]["candidate"]["rate"] == 1


def test_a_baseline_is_found_and_a_typo_refused_here_and_on_a_server(tmp_path):
    with closing(open_database(f"sqlite:///{tmp_path}/.talkover/talkover.db")) as db:
        old = write_run(db, [{"agent": "bot", "scenario": "quick"}], labels={"branch": "main"}, seed=77)
    agent = partial(Stopwatch, utterance((4000,)), ahead_ms=4000, stop_ms=None)

    def run(*way):
        command = "run", "m.json", "--markdown", "s.md", *way, "--baseline"
        code, output = talkover(tmp_path, *command, "latest:branch=mian", env=TOKEN)
        assert (code, output.partition(":")[0]) == (2, "--baseline"), output
        code, output = talkover(tmp_path, *command, "latest:branch=main", env=TOKEN)
        assert code == 1, output
        assert f"Configuration differs from run {old}" in (tmp_path / "s.md").read_text()
        (tmp_path / "s.md").unlink()

    with serving(Served(agent)) as url:
        (tmp_path / "m.json").write_text(json.dumps(matrix(url) | {"seed": None}))
        run()
        with serve(tmp_path, env=TOKEN) as server:
            run("--server", server.url)

    assert rows(tmp_path, "SELECT seed FROM run_results") == [(77,)] * 3
