import json
import shutil
import sqlite3
from contextlib import closing
from functools import partial

import numpy as np
import pytest
import soundfile
from junitparser import JUnitXml

from orchestrator.store.db.database import open_database
from orchestrator.store.evidence.traces import open_trace
from tests.support.cli import rows, talkover, write_matrix
from tests.support.sockets import Served, serving
from tests.support.stopwatch import Stopwatch
from workers.traces.intake import TraceRefused, take_events

SECRET = {"TALKOVER_SECRET_KEY": "open sesame"}


@pytest.fixture(scope="module")
def failed_run(tmp_path_factory):
    """A folder with one call that failed, whose agent has since been mended and is still up."""
    folder, fault = tmp_path_factory.mktemp("failed"), {"stop_ms": None}
    agent = partial(Stopwatch, ahead_ms=9000)
    with serving(Served(lambda: agent(**fault))) as url:
        file = write_matrix(folder, url, route={"headers": {"X-Key": "{secret.KEY}"}}, snr_db=[60])
        code, output = talkover(folder, "run", file, env=SECRET)
        assert code == 1, output
        fault.clear()
        yield folder


@pytest.fixture
def folder(failed_run, tmp_path):
    return shutil.copytree(failed_run, tmp_path / "copy")


def test_a_replay_shows_the_mended_agent_beside_the_old_failure_and_leaves_the_gate_alone(folder):
    ((call_id, run_id),) = rows(folder, "SELECT call_id, run_id FROM call_results")

    code, output = talkover(
        folder, "replay", f"{run_id[:4]}-3", "--repeats", 2, "--json", "r.json", env=SECRET
    )

    assert code == 0, output
    assert "Was: fail (did-not-stop). Now: 2 pass." in output
    assert ["call", "fail", "(did-not-stop)", "pass", "pass"] in map(str.split, output.splitlines())
    report = json.loads((folder / "r.json").read_text())
    assert (report["original"]["call_id"], len(report["replays"])) == (call_id, 2)
    # Before the greeting is cut into, the caller's track holds nothing but the call's own noise.
    old, new = (
        soundfile.read(folder / ".talkover" / call["recording"])[0][:4000, 0]
        for call in (report["original"], report["replays"][1])
    )
    assert old.any()
    assert np.array_equal(old, new)
    code, output = talkover(folder, "rescore")
    assert (code, f"Run {run_id}: 1 call, 1 failed" in output) == (1, True), output


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["replay", "nothing-1"], "there is no call 'nothing-1'"),
        (["replay", "{run}-3"], "TALKOVER_SECRET_KEY"),
        (["replay", "{run}-3", "--repeats", "0"], "--repeats"),
        (["rescore", "nothing"], "there is no run 'nothing'"),
        (["rescore", "--junit", "."], "--junit"),
    ],
)
def test_bad_input_dials_and_judges_nothing(folder, arguments, named):
    ((run_id,),) = rows(folder, "SELECT run_id FROM run_results")

    code, output = talkover(folder, *(each.format(run=run_id) for each in arguments))

    assert (code, named in output) == (2, True), output
    assert rows(folder, "SELECT (SELECT count(*) FROM runs), count(*) FROM scorings") == [(1, 3)]


def test_rescore_corrects_a_verdict_of_older_rules_and_the_gate_follows(folder):
    with closing(sqlite3.connect(folder / ".talkover/talkover.db")) as connection, connection:
        connection.execute("UPDATE calls SET outcome = 'pass', failure_kind = NULL WHERE purpose = 'test'")
        connection.execute("UPDATE runs SET passed = 1, failed = 0")

    code, output = talkover(folder, "rescore", "--json", "r.json", "--junit", "r.xml")

    assert code == 1, output
    assert "Verdicts changed: 1" in output
    assert "quick: was pass, now fail (did-not-stop)" in output
    assert rows(folder, "SELECT passed, failed FROM run_results") == [(0, 1)]
    assert rows(folder, "SELECT (SELECT count(*) FROM attempts), count(*) FROM scorings") == [(3, 6)]
    assert json.loads((folder / "r.json").read_text())["gate"]["status"] == "failed"
    assert JUnitXml.fromfile(str(folder / "r.xml")).failures > 0


@pytest.mark.parametrize(("content", "why"), [(None, "is missing"), (b"not audio", "could not be read")])
def test_a_call_whose_recording_is_lost_keeps_its_verdict_and_is_named(folder, content, why):
    ((call_id, key),) = rows(folder, "SELECT call_id, recording FROM call_results")
    file = folder / ".talkover" / key
    file.write_bytes(content) if content else file.unlink()

    code, output = talkover(folder, "rescore")

    assert code == 1, output
    assert "Judged 2 of 3" in output
    assert f"  {call_id}\n" in output.partition(why)[2]
    assert rows(folder, "SELECT failure_kind FROM call_results") == [("did-not-stop",)]


def test_rescore_uses_a_late_event_unless_the_trace_has_a_hole(folder):
    ((attempt_id, run_id),) = rows(folder, "SELECT attempt_id, run_id FROM calls WHERE purpose = 'test'")
    protected = {"type": "prompt_started", "at_ms": 0, "bargein": False}

    def rescored():
        talkover(folder, "rescore")
        return rows(folder, "SELECT prompt_bargein FROM call_results")

    with closing(open_database(f"sqlite:///{folder}/.talkover/talkover.db")) as db:
        token = open_trace(db, attempt_id, run_id, max_call_s=60)
        take_events(db, token, json.dumps([protected]).encode(), 0)
        assert rescored() == [(False,)]

        with pytest.raises(TraceRefused):
            take_events(db, token, b"[{", 0)
        assert rescored() == [(None,)]
