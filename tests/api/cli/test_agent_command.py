"""`agent.command`, with a text agent, which starts in no time."""

import json
import shlex
import socket
import sys

import psutil
import pytest

from api.cli.launches import with_launch_of
from orchestrator.errors import AgentDown, InputError
from orchestrator.plan.load import load_for_server, load_plan
from orchestrator.service.submit import plan_submission
from orchestrator.settings import Settings
from orchestrator.store.calls.replay import plan_replay
from orchestrator.store.db.database import open_database
from tests.support.cli import rows, start, talkover, wait_for
from workers.processes import agent
from workers.processes.agent import started_agent

BOT = """
import os, sys, time
from http.server import BaseHTTPRequestHandler, HTTPServer

class Bot(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        if "dies" in sys.argv:
            print("out of cheese")
            os._exit(7)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"reply": "We open at nine."}')

print(os.getpid(), file=open("pids", "a"), flush=True)
time.sleep(0.5)
HTTPServer(("127.0.0.1", int(sys.argv[1])), Bot).serve_forever()
"""
PYTHON = shlex.quote(sys.executable)
SERVE = f"{PYTHON} bot.py PORT"


def write(folder, command, *, route=None, **more):
    """Gives the matrix's file and the agent's port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    folder.mkdir(exist_ok=True)
    (folder / "bot.py").write_text(BOT)
    routes = {"main": route or {"protocol": "text", "url": "http://127.0.0.1:PORT/"}}
    text = {"matrix": {"scenario": "speakable-reply"}, "cases": [{"transcript": "When do you open?"}]}
    matrix = {"agent": {"name": "bot", "command": command, "routes": routes, **more}}
    matrix |= {"matrix": {"scenario": "interrupt"}} if route else text
    (folder / "matrix.json").write_text(json.dumps(matrix).replace("PORT", str(port)))
    return folder / "matrix.json", port


def started(folder):
    return [*map(int, (folder / "pids").read_text().split())] if (folder / "pids").exists() else []


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_run_and_its_replay_start_the_agent_and_another_user_of_the_database_does_not(tmp_path):
    file, _ = write(tmp_path / "bot", SERVE + " ${TALKOVER_SECRET_KEY}")
    mine = {"TALKOVER_CACHE_DIR": str(tmp_path / "mine"), "TALKOVER_SECRET_KEY": "s3cr3t-value"}

    code, output = talkover(tmp_path, "run", file, env=mine)
    assert code == 0, output
    [(call_id,)] = rows(tmp_path, "SELECT id FROM calls")
    assert "bot.py" not in rows(tmp_path, "SELECT matrix FROM runs")[0][0]
    code, output = talkover(tmp_path, "replay", call_id, env=mine)
    assert code == 0, output
    assert [*map(is_gone, started(file.parent))] == [True, True]

    db = open_database(f"sqlite:///{tmp_path}/.talkover/talkover.db")
    plan, run_id = plan_replay(db, call_id), call_id.partition("-")[0]
    db.close()
    assert with_launch_of(Settings(cache_dir=tmp_path / "mine"), run_id, plan).launch
    assert with_launch_of(Settings(cache_dir=tmp_path / "theirs"), run_id, plan).launch is None


def test_agent_that_dies_in_a_run_ends_it_undecided_with_its_output(tmp_path):
    file, _ = write(tmp_path, SERVE + " dies")

    code, output = talkover(tmp_path, "run", file, env={"TALKOVER_CACHE_DIR": str(tmp_path)})

    assert code == 3
    assert "agent.command exited with code 7. The end of its output:\n  out of cheese" in output


def test_agent_is_ended_when_talkover_is_killed(tmp_path):
    file, _ = write(tmp_path, f"{PYTHON} bot.py 0")  # Not the route's port, so talkover goes on waiting.

    with start(tmp_path, "check", file) as process:
        [pid] = wait_for(lambda: started(tmp_path))
        process.kill()

    assert wait_for(lambda: is_gone(pid), timeout_s=20)


@pytest.mark.parametrize(
    ("command", "timeout_s", "told"),
    [
        ("no-such-program-here", 60, r"(?s)exited with code 127.*not found"),
        ("echo key $TALKOVER_SECRET_KEY; exit 1", 60, r"  key \{secret.KEY\}$"),
        ("true", 60, "must stay in the foreground"),
        ("sleep 60", 0.3, r"did not listen on TCP port \d+ of 127.0.0.1 within 0.3 s"),
    ],
)
def test_agent_that_never_comes_up_is_named_as_the_cause(tmp_path, monkeypatch, command, timeout_s, told):
    monkeypatch.setenv("TALKOVER_SECRET_KEY", "s3cr3t-value")
    plan = load_plan(write(tmp_path, command, start_timeout_s=timeout_s)[0])

    with pytest.raises(AgentDown, match=told), started_agent(plan):
        pass


def test_children_that_ignore_sigterm_or_leave_the_group_are_ended_too(tmp_path, monkeypatch):
    monkeypatch.setattr(agent, "GRACE_S", 0.3)
    apart = f"{PYTHON} -c 'import os, time; os.setsid(); time.sleep(60)' & echo $! >> pids"
    plan = load_plan(write(tmp_path, f"trap '' TERM; {apart}; {SERVE}")[0])

    with started_agent(plan):
        assert [*map(is_gone, started(tmp_path))] == [False, False]

    assert all(map(is_gone, started(tmp_path)))


def test_sip_agent_is_ready_when_its_udp_port_is_bound(tmp_path):
    script = "import socket, time; time.sleep(0.5); s = socket.socket(type=socket.SOCK_DGRAM); "
    script += "open('bound', 'w'); s.bind(('127.0.0.1', PORT)); time.sleep(60)"
    route = {"protocol": "sip", "url": "sip:bot@127.0.0.1:PORT"}

    with started_agent(load_plan(write(tmp_path, f'{PYTHON} -c "{script}"', route=route)[0])):
        assert (tmp_path / "bound").exists()


def test_port_that_is_open_already_is_refused_since_an_old_agent_would_be_tested(tmp_path):
    file, port = write(tmp_path, SERVE)

    with (
        socket.create_server(("127.0.0.1", port)),
        pytest.raises(InputError, match=f"already listens on TCP port {port}"),
        started_agent(load_plan(file)),
    ):
        pass

    assert not started(tmp_path)


def test_service_refuses_a_command(tmp_path):
    matrix, _ = load_for_server(write(tmp_path, SERVE)[0])
    db = open_database(f"sqlite:///{tmp_path}/talkover.db")

    with pytest.raises(InputError, match=r"agent\.command: the service runs no commands"):
        plan_submission(db, Settings(), matrix)

    db.close()
