"""After a run is deleted or has grown old, nothing that was said in it can be found."""

import json
import os
from dataclasses import replace
from functools import partial
from time import monotonic, time

import numpy as np
import pytest
import soundfile
from sqlalchemy import update

from orchestrator.analysis.gate.rules import judge_run
from orchestrator.errors import InputError
from orchestrator.plan.load import load_plan
from orchestrator.spec import TextSpec
from orchestrator.store import queue
from orchestrator.store.calls.replay import plan_replay
from orchestrator.store.calls.runs import cancel_run, create_run, get_run
from orchestrator.store.evidence.conversations import Conversation
from orchestrator.store.evidence.spans import add_spans
from orchestrator.store.evidence.timelines import put_profile
from orchestrator.store.evidence.traces import add_events, open_trace
from orchestrator.store.files.audio import keep_audio
from orchestrator.store.files.storage import open_storage
from orchestrator.store.schema import tables
from orchestrator.store.turns import Judged, finish_texts
from scenarios.record.trace import TRACE_EVENT
from scenarios.record.turns import ToolUse, Turn
from scenarios.timeline.profile import Profile
from scenarios.verdict import Outcome, Scoring, Verdict
from tests.support.bucket import BUCKET, running_s3
from tests.support.cli import matrix, talkover
from tests.support.heard import talked_over
from tests.support.housekeeping import context_on, schedule
from tests.support.rest import client_on, problem
from tests.support.search import files_in, holding
from tests.support.spans import span
from tests.support.stored import PASS, elapse, ready_run, rows, scored_run
from workers import recognition
from workers.housekeeping.retention import delete_run, remove_leftovers, remove_old_audio
from workers.jobs.render import render_call
from workers.jobs.score import rescore_attempt

DAY_S = 86_400
EVERYWHERE = {
    *("runs", "spec_parts", "calls", "attempts", "scorings", "verdicts", "profiles", "recognised_words"),
    *("posted_events", "spans", "text_turns"),
}


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TALKOVER_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def inputs(tmp_path_factory):
    return tmp_path_factory.mktemp("inputs")


def write_inputs(folder, word):
    """A matrix whose lines, cases, noise, room and voices are all the user's own."""
    rng, at_s = np.random.default_rng(list(word.encode())), np.arange(8000) / 8000
    voice = f"voice-{len(word)}"  # Retention keeps the names of files.
    (folder / voice).mkdir(exist_ok=True)
    for name in (f"{voice}/{word} please", f"{voice}/{word} again", "overlap", "noise"):
        sound = 0.2 * np.sin(2 * np.pi * rng.uniform(150, 300) * at_s) + rng.normal(0, 0.01, 8000)
        soundfile.write(folder / f"{name}.wav", sound, 8000)
    soundfile.write(folder / "room.wav", rng.normal(0, 0.3, 800) * np.exp(-at_s[:800] * 80), 8000)
    (folder / "cases.jsonl").write_text(json.dumps({"transcript": f"My name is {word}"}))
    steps = [{"do": "cut-in", "say": f"{word} please"}, {"do": "cut-in", "recording": "overlap.wav"}]
    audio = matrix(
        "ws://127.0.0.1:8765/ws",
        dialogue={"ask_for_long_answer": f"{word} again"},
        scenario={"name": "own", "check": "stop", "steps": steps},
        persona={"name": "own", "voice": {"recordings": voice}},
        noise="noise.wav",
        room=["none", "room.wav"],
        snr_db=20,
    )
    route = {"protocol": "text", "url": "http://127.0.0.1:8765/text"}
    cases = ["cases.jsonl", {"name": "inline", "transcript": f"I am {word}"}]
    text = matrix("", route=route, scenario="speakable-reply") | {"cases": cases}
    for name, body in {"audio": audio, "text": text}.items():
        (folder / f"{name}.json").write_text(json.dumps(body))
        yield folder / f"{name}.json"


def runs_that_say(word, context, inputs, monkeypatch):
    """Planned, rendered and stored by the real code. Only the calls and the recogniser are made up."""
    monkeypatch.setattr(recognition, "_model", lambda _: None)
    monkeypatch.setattr(recognition.whisper, "transcribe", lambda *_, **__: f"Hello {word}")
    run_ids = []
    for file in write_inputs(inputs, word):
        plan = load_plan(file)
        keep_audio(open_storage(context.settings), plan.audio)
        run_ids.append(place(context, create_run(context.db, plan), word))
    return run_ids


def place(context, run_id, word):
    db, said = context.db, f"the agent said '{word}'"
    for call_id in queue.pending_renders(db, limit=100, run_id=run_id):
        render_call(context, call_id)
    found = (Verdict("replies", Outcome.PASS, said, 0, 1),)
    claim_all = partial(queue.claim, db, worker="w", slots=9, lease_s=600, run_id=run_id)
    while claims := claim_all() or claim_all(kind=tables.CallKind.TEXT):
        for claim in claims:
            id_ = claim.attempt_id
            if isinstance(claim.spec, TextSpec):
                turn = Turn(claim.spec.script.opening, f"Hi {word}", (ToolUse("find", {"who": word}),), 0, 1)
                finish_texts(db, [Judged(id_, Conversation((turn,)), Scoring(Outcome.PASS, said, found))])
                continue
            event = TRACE_EVENT.validate_python({"type": "transcript", "at_ms": 1, "text": word})
            recording, _ = talked_over(300, text=word, trace=(event,))
            open_trace(db, id_, run_id, max_call_s=10)
            add_events(db, id_, [event], arrived_s=monotonic(), latest_unix_ms=None, problem=None)
            named, orphan = (span("stt", 0, 1, {"transcript": word}, trace_id=id_ + n) for n in "ab")
            add_spans(db, [replace(named, attempt_id=id_), orphan], grace_s=0)
            recognition.recogniser(context.settings.cache_dir, db, run_id)(recording.agent, 8000)
            queue.finish_attempt(
                db, id_, recording=context.archive.save(f"{run_id}/{id_}", recording), lateness_ms=0
            )
            queue.save_scoring(db, id_, Scoring(Outcome.PASS, said, found), retry=False)
            with db.write() as connection:
                timeline = update(tables.scorings).where(tables.scorings.c.attempt_id == id_)
                connection.execute(timeline.values(timeline=json.dumps({"words": word})))
                put_profile(connection, run_id, "phone", Profile(question=word, idle_words=(word,)))
    assert rows(db, f"SELECT DISTINCT outcome FROM calls WHERE run_id = '{run_id}'") == [("pass",)]
    return run_id


def audio_files(folder):
    return {name: content for name, content in files_in(folder).items() if "talkover.db" not in name}


def age(db, run_ids):
    with db.write() as connection:
        old = update(tables.runs).where(tables.runs.c.id.in_(run_ids))
        connection.execute(old.values(finished_at=get_run(db, run_ids[0]).created_at.replace(year=2020)))
        of_runs = update(tables.spans).where(tables.spans.c.orphan, tables.spans.c.body.contains("zanzibar"))
        connection.execute(of_runs.values(arrived_at=get_run(db, run_ids[0]).created_at.replace(year=2020)))


@pytest.mark.parametrize("shared", [False, True], ids=["alone", "shared"])
@pytest.mark.parametrize("how", ["delete", "retention"])
def test_a_search_finds_none_of_its_audio_or_words(db, tmp_path, inputs, monkeypatch, how, shared):
    home = tmp_path / "home"
    context = context_on(db, home, keep_audio_days=7, storage_url=str(home) if shared else None)
    kept = runs_that_say("quito", context, inputs, monkeypatch)
    others = audio_files(tmp_path)
    gone = runs_that_say("zanzibar", context, inputs, monkeypatch)
    replay = place(context, create_run(db, plan_replay(db, f"{gone[0]}-3")), "zanzibar")
    assert holding(db, tmp_path, "zanzibar") >= EVERYWHERE
    made = {name.split("/")[1] for name in audio_files(tmp_path).keys() - others.keys()}
    assert made == {"recordings", "audio", "stems"}

    if how == "delete":
        context.archive.save("check/route-1", talked_over(300, text="zanzibar")[0])
        assert [delete_run(context, run_id) for run_id in gone] == [[gone[0], replay], [gone[1]]]
    else:
        age(db, [*gone, replay])
        remove_old_audio(context)

    assert holding(db, tmp_path, "zanzibar") == set()
    assert audio_files(tmp_path) == others
    assert holding(db, tmp_path, "quito") >= EVERYWHERE
    assert not shared or all(name.startswith("stems/builtin-") for name in files_in(tmp_path / "cache"))
    with client_on(db, home) as client:
        for run_id in (*kept, *gone):
            pages = (f"/runs/{run_id}", f"/calls/{run_id}-1", f"/v1/runs/{run_id}/report.html")
            expected = 404 if how == "delete" and run_id in gone else 200
            assert {client.get(page).status_code for page in (*pages, f"/v1/calls/{run_id}-1")} == {expected}
    if how == "retention":
        for run_id in gone:
            with pytest.raises(LookupError, match="no recorded attempt"):
                rescore_attempt(context, f"{run_id}-1-1")
        with pytest.raises(InputError, match="retention has removed"):
            plan_replay(db, f"{gone[0]}-3")


def test_an_emptied_run_is_still_a_baseline_and_its_lost_words_are_no_change(
    lite_db, tmp_path, inputs, monkeypatch
):
    context = context_on(lite_db, tmp_path / "home", keep_audio_days=7)
    old, new = (runs_that_say("quito", context, inputs, monkeypatch) for _ in range(2))

    def compared():
        with client_on(lite_db, tmp_path / "home") as client:
            urls = (
                f"/v1/runs/{run_id}/comparison?baseline={baseline}"
                for baseline, run_id in zip(old, new, strict=True)
            )
            return [client.get(url).raise_for_status().json() for url in urls]

    before = compared()
    age(lite_db, old)
    remove_old_audio(context)

    assert rows(lite_db, "SELECT count(words_removed_at) FROM runs") == [(2,)]
    assert compared() == before


def test_what_another_run_or_a_schedule_needs_stays_until_neither_does(lite_db, tmp_path, inputs):
    context = context_on(lite_db, tmp_path / "home", keep_audio_days=7)
    plan = load_plan(next(write_inputs(inputs, "quito")))
    keep_audio(open_storage(context.settings), plan.audio)
    first, second = (create_run(lite_db, plan) for _ in range(2))
    uploads = files_in(tmp_path / "home")
    for run_id in (first, second):
        cancel_run(lite_db, run_id)

    delete_run(context, first)
    assert files_in(tmp_path / "home") == uploads
    schedule(context, matrix=plan.matrix)
    delete_run(context, second)
    assert files_in(tmp_path / "home") == uploads


def test_what_belongs_to_no_run_goes_when_it_is_old_but_for_the_users_own_files(lite_db, tmp_path, inputs):
    context = context_on(lite_db, tmp_path / "home", keep_audio_days=7)
    plan = load_plan(next(write_inputs(inputs, "quito")))
    keep_audio(open_storage(context.settings), plan.audio)
    context.studio.render([*plan.calls()][-1])
    context.archive.save("check/route-1", talked_over(300)[0])
    (tmp_path / "home/audio/mine.wav").write_text("not talkover's")
    made = audio_files(tmp_path)

    remove_leftovers(context)
    assert audio_files(tmp_path) == made

    for name in made:
        os.utime(tmp_path / name, (time() - 8 * DAY_S,) * 2)
    remove_leftovers(context)
    assert {name for name in audio_files(tmp_path) if "/builtin-" not in name} == {"home/audio/mine.wav"}


def test_a_bucket_is_emptied_too(lite_db, tmp_path, inputs, monkeypatch):
    with running_s3() as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        context = context_on(lite_db, tmp_path / "home", storage_url=f"s3://{BUCKET}/removal")
        run_ids, storage = (
            runs_that_say("quito", context, inputs, monkeypatch),
            open_storage(context.settings),
        )
        folders = "audio", "stems", f"recordings/{run_ids[0]}"
        assert all(0 <= min(storage.ages_s(folder).values()) < 600 for folder in folders)

        for run_id in run_ids:
            delete_run(context, run_id)

        assert [name for each in folders for name in storage.ages_s(each) if "builtin-" not in name] == []


def test_a_local_run_that_was_killed_is_ended_and_emptied(db, tmp_path):
    killed, queued = ready_run(db, 1), ready_run(db, 1)
    with db.write() as connection:
        connection.execute(update(tables.runs).where(tables.runs.c.id == killed).values(local=True))
    elapse(db, 8 * DAY_S)

    remove_old_audio(context_on(db, tmp_path, keep_audio_days=7))

    found = rows(db, "SELECT id, status, words_removed_at IS NOT NULL FROM runs ORDER BY number")
    assert found == [(killed, "cancelled", True), (queued, "queued", False)]


def test_rest_and_the_button_delete_a_run_once_it_has_ended(db, tmp_path):
    first, second, going = scored_run(db, [PASS]), scored_run(db, [PASS]), ready_run(db, 1)
    with client_on(db, tmp_path) as client:
        assert f"/runs/{second}/delete" in client.get(f"/runs/{second}").text
        assert "/delete" not in client.get(f"/runs/{going}").text

        assert client.delete(f"/v1/runs/{first}").status_code == 204
        assert client.post(f"/runs/{second}/delete").url.path == "/"

        assert "cancel" in problem(client.delete(f"/v1/runs/{going}"), 409)["fix"]
        assert client.post(f"/runs/{going}/delete").status_code == 409
        problem(client.delete(f"/v1/runs/{first}"), 404)
    assert rows(db, "SELECT id FROM runs") == rows(db, "SELECT run_id FROM calls") == [(going,)]


def test_a_gate_whose_baseline_was_deleted_does_not_pass(lite_db, tmp_path):
    baseline = scored_run(lite_db, [PASS] * 30)
    run_id = scored_run(lite_db, [PASS] * 30, baseline_id=baseline)
    assert judge_run(lite_db, run_id).status == "passed"

    delete_run(context_on(lite_db, tmp_path), baseline)

    gate = judge_run(lite_db, run_id)
    assert (gate.status, baseline in gate.reasons[0]) == ("undecided", True)
    with client_on(lite_db, tmp_path) as client:
        for page in (
            "/",
            f"/runs/{run_id}",
            *(f"/v1/runs/{run_id}/{n}" for n in ("report.json", "summary.md")),
        ):
            client.get(page).raise_for_status()


def test_the_command_leaves_no_audio_behind_unless_it_is_forced(lite_db, tmp_path):
    run_id, db = scored_run(lite_db, [PASS]), f"--db=sqlite:///{tmp_path}/talkover.db"

    code, output = talkover(tmp_path, "delete", "latest", db)
    assert (code, "would be left behind" in output) == (2, True), output

    assert talkover(tmp_path, "delete", "latest", db, "--force") == (0, f"Deleted run {run_id}\n")
    assert rows(lite_db, "SELECT id FROM runs") == []
