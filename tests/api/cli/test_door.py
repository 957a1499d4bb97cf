"""Through the reference agent's door on real sockets, with the recogniser in its own process."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from orchestrator.store.calls.replay import plan_replay
from orchestrator.store.db.database import open_database
from tests.support.cli import PATIENT, rows, start, talkover
from tests.support.door import BIRTH, MENU, NAME, READY, scripted_model

# The agent hangs up on a caller whose recogniser has no core.
pytestmark = pytest.mark.alone

QUICK = {"name": "quick", "check": "stop", "steps": [{"do": "cut-in", "say": "Wait a moment please"}]}


@pytest.fixture(scope="module")
def urls(tmp_path_factory):
    with start(tmp_path_factory.mktemp("agent"), "agent", "--port", 0, "--sip-port", 0) as agent:
        try:
            found = {}
            while len(found) < 2:
                line = agent.stdout.readline()
                assert line, "the agent did not start"
                found |= {url[:2]: url for url in re.findall(r"ws://\S+/ws\b|sip:\S+:\d+", line)}
            yield {"twilio": found["ws"], "sip": found["si"]}
        finally:
            agent.terminate()


def write(folder, routes, dialogue, **axes):
    agent = {"name": "bot", "max_concurrent_calls": 4, "routes": routes, "dialogue": dialogue}
    matrix = {"agent": agent, "matrix": {"scenario": QUICK, **axes}, "seed": 1, "limits": PATIENT}
    folder.mkdir()
    (folder / "matrix.json").write_text(json.dumps(matrix))
    return folder


def test_run_gets_in_on_a_websocket_and_on_sip_and_check_says_which_answer_to_add(tmp_path, urls):
    door = {"menu": "true", "identity_check": "true"}
    routes = {
        protocol: {"protocol": protocol, "url": url, "parameters": door | {"faults": "{settings.fault}"}}
        for protocol, url in urls.items()
    }
    lacking = write(
        tmp_path / "check", {"phone": routes["twilio"] | {"parameters": door}}, {"answers": [MENU]}
    )

    with scripted_model({"birth": BIRTH["say"]}) as (url, _), ThreadPoolExecutor() as threads:
        dialogue = {"answers": [MENU, NAME], "ready_when": READY, "model": {"url": url, "name": "small"}}
        whole = write(tmp_path / "run", routes, dialogue, **{"settings.fault": ["", "never-stops"]})
        checking = threads.submit(talkover, lacking, "check", "matrix.json")
        code, output = talkover(whole, "run", "matrix.json")

    query = "SELECT route, coalesce(failure_kind, outcome) FROM calls WHERE purpose = 'test'"
    expected = [(route, each) for route in ("sip", "twilio") for each in ("did-not-stop", "pass")]
    assert (code, sorted(rows(whole, query))) == (1, expected), output

    with closing(open_database(f"sqlite:///{whole}/.talkover/talkover.db")) as db:
        ((call_id,),) = rows(whole, "SELECT min(id) FROM calls WHERE purpose = 'test'")
        doors = [call.script.door for call in plan_replay(db, call_id).calls()]
    assert {(door.model, door.recalled[0].say) for door in doors} == {(None, BIRTH["say"])}

    code, output = checking.result()
    assert code == 1, output
    assert re.search(r"agent +For the pharmacy.*\n +caller +\(presses 2\)", output), output
    assert re.search(r'- \{asked: \[".*your full name.*"\], say: ""\}', output), output
