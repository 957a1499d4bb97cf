"""Uses talkover as a team would, so that it stores one of everything."""

import io
import json
import shutil
import sqlite3
from contextlib import closing, contextmanager
from datetime import datetime

import httpx
import numpy as np
import soundfile

from orchestrator.store.db.database import open_database
from orchestrator.store.retention import forget_audio
from tests.support import spans
from tests.support.cli import matrix, start, talkover, wait_for
from tests.support.door import ANSWERS, BIRTH, BOTH, MENU, NAME, READY, scripted_model
from tests.support.housekeeping import receiving
from tests.support.server import serve

CASE = {"name": "cancel", "transcript": "Please cancel order 0042", "identifiers": ["0042"]}
VARIED = {
    "extends": "calm",
    "augment": [{"LowPassFilter": {"min_cutoff_freq": 3000, "max_cutoff_freq": 3400}}],
}
CUT_IN = {"do": "cut-in", "say": "Wait a moment please", "prompt": "greeting"}
# With no trace, the reply's words have to be recognised.
WORDED = {"check": "stop", "steps": [CUT_IN | {"expect": {"reply_lacks": "printed"}}]}
FAULTS = {"settings.fault": ["", "never-stops"]}


def use(folder):
    """Leaves it all in `folder`/.talkover. Gives the ids of the runs whose audio is worth its room."""
    with (
        _agent(folder) as url,
        receiving() as hook,
        scripted_model({"birth": BIRTH["say"]}) as (model_url, _),
        serve(folder, {"TALKOVER_SECRET_HOOK": "a-key-for-the-webhook"}) as server,
        httpx.Client(base_url=server.url, timeout=60) as http,
    ):
        team = _Team(folder, http, url)
        emptied = team.in_text(hook.url, model_url)
        heard = team.by_voice()
        wait_for(lambda: hook.requests)
    heard.append(team.with_real_calls(heard[0]))
    team.command("token", "create", "ci", "--scope", "read")
    with closing(open_database(f"sqlite:///{folder}/.talkover/talkover.db")) as db:
        forget_audio(db, emptied)
    return heard


@contextmanager
def _agent(folder):
    with start(folder, "agent", "--port", 0) as agent:
        try:
            yield next(word for line in agent.stdout for word in line.split() if word.startswith("ws://"))
        finally:
            agent.terminate()


class _Team:
    def __init__(self, folder, http, agent_url):
        self._folder, self._http, self._url = folder, http, agent_url

    def in_text(self, hook_url, model_url):
        """A plain run, a door, a baseline with rechecks and a schedule. Gives a run to spare."""
        plain = self._text("bot", perturbation="cut-turn")
        self._expect(self._post("runs", plain | {"webhook": {"url": hook_url, "secret": "HOOK"}}), "pass")
        self._post("schedules", {"cron": "0 3 1 1 *", "matrix": plain}, headers={"Idempotency-Key": "yearly"})

        door = self._text("door", BOTH)
        model = {"url": model_url, "name": "small", "brief": "You are Maria Lopez"}
        door["agent"]["dialogue"] |= {"answers": [MENU, NAME], "ready_when": READY, "model": model}
        file = json.dumps([CASE | {"transcript": "Please cancel my order 0042"}])
        door["cases"] = self._post("cases?name=cases.json", content=file)["reference"]
        self._expect(self._post("runs", door), "pass")

        # One cell breaks, in too few calls to prove it.
        cells = {"settings.fault": ["", "over-asks"]}
        sound, worse = (
            self._text("gated", {name: "{settings.fault}"}, repeats=4, **cells) for name in ("note", "faults")
        )
        baseline = self._expect(self._post("runs", sound), "pass")
        worse["gate"] = {"baseline": baseline, "recheck_share": 1, "min_pass_rate": 0}
        self._expect(self._post("runs", worse), "pass", "over-asked")
        return self._expect(self._post("runs", self._text("emptied")), "pass")

    def by_voice(self):
        """A pass, a failure, a door, each search and a replay. Gives the two runs that have test calls."""
        noise = io.BytesIO()
        soundfile.write(noise, np.random.default_rng(1).normal(0, 0.1, 4000), 8000, format="WAV")
        upload = self._post("audio?name=fan.wav", content=noise.getvalue())["reference"]
        self._post("presets", {"name": "fan", "noise": upload, "snr_db": 40})
        self._post("personas", {"name": "varied", **VARIED})
        self._post("scenarios", {"name": "worded", **WORDED})

        faulty = {"parameters": {"faults": "{settings.fault}"}}
        own = {"scenario": "worded", "persona": "varied", "preset": "fan", **FAULTS}
        traced = {"parameters": {"trace_url": "{trace_url}", "identity_check": "true"}}
        asks = {"name": "asks", "check": "replies", "steps": [{"do": "take-turn", "say": "Goodbye"}]}
        door = {"dialogue": {"answers": ANSWERS, "ready_when": READY}, "limits": {"max_call_s": 40}}
        plain = self._post("runs", matrix(self._url, route=faulty, limits={"max_call_s": 10}, **own))
        inside = self._post("runs", matrix(self._url, name="door", route=traced, scenario=asks, **door))
        self._expect(plain, "pass", "did-not-stop")
        isolate = self._post(f"runs/{plain['id']}/isolate?calls=8")
        self._expect(inside, "pass")

        quick = {"parameters": faulty["parameters"] | {"understands": "false"}}
        tune = self._post("searches/tune?calls=6", matrix(self._url, name="tuned", route=quick, **FAULTS))
        quick = {"parameters": {"understands": "false"}}
        margin = self._post(
            "searches/margin?vary=gain_db&calls=8", matrix(self._url, name="edge", route=quick)
        )
        for search in isolate, tune, margin:
            self._expect(search)
        self.command("replay", self._calls(plain["id"], "pass")[0]["call_id"])
        # Last, since calls wait for their spans once an exporter has been seen.
        self._export_span(inside["id"])
        return [plain["id"], inside["id"]]

    def with_real_calls(self, run_id):
        """Scores that run's passing call as a recording, with a copy kept and then with none."""
        with closing(sqlite3.connect(self._folder / ".talkover/talkover.db")) as db:
            query = "SELECT recording FROM call_results WHERE run_id = ? AND outcome = 'pass'"
            shutil.copy(
                self._folder / ".talkover" / db.execute(query, [run_id]).fetchone()[0],
                self._folder / "call.flac",
            )
        (self._folder / "calls.csv").write_text("file,agent_version,carrier\ncall.flac,1.10,acme\n")
        self.command("score", "call.flac", "--no-copy")
        self.command("score", "call.flac", "--metadata", "calls.csv", "--json", "scores.json")
        return json.loads((self._folder / "scores.json").read_text())["run_id"]

    def command(self, *args):
        code, output = talkover(self._folder, *args)
        assert code == 0, output

    def _text(self, agent, parameters=None, **axes):
        body = matrix("", name=agent, scenario="misheard-request", **axes) | {"cases": [CASE]}
        route = {"protocol": "text", "url": f"http{self._url[2:-3]}/text", "parameters": parameters or {}}
        body["agent"] |= {"dialogue": {"writes": ["cancel_order"]}, "routes": {"words": route}}
        return body

    def _export_span(self, run_id):
        (call,) = self._calls(run_id)
        start_ms = round(datetime.fromisoformat(call["started_at"]).timestamp() * 1000) - spans.START_MS
        root = spans.span(
            "conversation", start_ms + 1000, start_ms + 9000, {"talkover.call_id": call["call_id"]}
        )
        self._post("traces", content=spans.as_json([root]), headers={"Content-Type": "application/json"})

    def _post(self, path, body=None, **options):
        response = self._http.post(f"/v1/{path}", json=body, **options)
        assert response.is_success, response.text
        return response.json()

    def _calls(self, run_id, *outcomes):
        return self._http.get(f"/v1/runs/{run_id}/calls", params={"outcome": outcomes}).json()["items"]

    def _expect(self, run, *results):
        """Waits for the run, whose test calls must have ended as their agent was built to. Gives its id."""
        path = f"/v1/runs/{run['id']}"
        wait_for(lambda: self._http.get(path).json()["status"] == "finished", 300, every_s=0.3)
        self._http.get(f"{path}/report.json")
        calls = self._calls(run["id"])
        found = {call["failure_kind"] or call["outcome"] for call in calls}
        assert found == set(results), [call["reason"] for call in calls]
        return run["id"]
