import json

import numpy as np
import pytest
import soundfile
from sqlalchemy import text

from orchestrator.analysis.causes import Scope, explain
from orchestrator.analysis.gate.rules import judge_run
from orchestrator.errors import InputError
from orchestrator.plan.inputs.call_metadata import CallMetadata
from orchestrator.plan.load import load_gate
from orchestrator.store.calls.replay import plan_replay
from orchestrator.store.queue.rescore import scored_calls
from orchestrator.store.real_calls import RealCall, store_real_calls
from scenarios.verdict import FailureKind, Outcome, Scoring
from tests.support.cli import rows, talkover
from tests.support.mixtures import Conditions, conversation, save, synthesised


@pytest.fixture
def truths(tmp_path):
    rng, found = np.random.default_rng(3), {}
    for name, stop_ms, conditions in (
        ("quick.wav", 400, Conditions()),
        ("[slow].wav", None, Conditions(echo_loss_db=20)),
    ):
        call = conversation(synthesised("brisk"), synthesised("calm"), [stop_ms], rng, caller_ms=1500)
        save(call, conditions, tmp_path / name, rng)
        found[name] = call.overlaps
    return found


def test_recordings_are_reported_and_stored_with_their_metadata_though_one_is_refused(truths, tmp_path):
    soundfile.write(tmp_path / "mono.wav", np.zeros(16_000), 16_000)
    (tmp_path / "m.csv").write_text("\ufeffFile;Order;Device\n\nquick;007;ios\n[slow].wav;12;\nmono.wav;1;\n")

    code, output = talkover(
        tmp_path, "score", *truths, "mono.wav", "--metadata=m.csv", "--json=o.json", "--save-overlaps=saved"
    )

    assert code == 2
    assert "mono.wav: it is mono" in output
    report = json.loads((tmp_path / "o.json").read_text())
    assert [each["file"] for each in report["refused"]] == ["mono.wav"]
    for recording, (name, (truth,)) in zip(report["recordings"], truths.items(), strict=True):
        (overlap,) = recording["overlaps"]
        assert recording["file"] == name
        assert (overlap["onset_ms"], overlap["stop_ms"]) == pytest.approx(truth, abs=50)
    stored = "SELECT file, kind, device, metadata, failure_kind, round(echo_loss_db) FROM call_results"
    assert rows(tmp_path, stored) == [
        ("quick.wav", "recording", "ios", '{"order": "007"}', None, None),
        ("[slow].wav", "recording", "unknown", '{"order": "12"}', "did-not-stop", 20),
    ]
    for (key,) in rows(tmp_path, "SELECT recording FROM call_results"):
        assert soundfile.info(tmp_path / ".talkover" / key).channels == 2
    assert sorted(path.suffix for path in (tmp_path / "saved").iterdir()) == [".flac"] * 2 + [".yaml"] * 2


def test_the_exit_code_follows_the_gate_only_when_one_is_given(truths, tmp_path):
    (tmp_path / "gate.yaml").write_text("limits: {stop_ms: 100}")

    assert talkover(tmp_path, "score", "[slow].wav")[0] == 0
    code, output = talkover(tmp_path, "score", "quick.wav", "--gate", "gate.yaml")

    assert code == 1
    assert "stopped-late" in output


def test_a_gate_file_may_be_a_matrix_and_its_slips_are_refused(tmp_path):
    (file := tmp_path / "m.yaml").write_text("agent: {name: a}\ngate: {min_judged: 0.5}\n")
    assert (load_gate(file)[1].min_judged, load_gate(None)[1].min_judged) == (0.5, 0)

    file.write_text("agent: {name: a}\nlimit: {stop_ms: 500}\n")
    with pytest.raises(InputError, match=r"m.yaml:2: limit"):
        load_gate(file)


def test_explain_names_the_metadata_behind_the_failures_and_the_calls_are_never_dialled(db):
    def call(number):
        carrier = ("acme", "bolt", "cell")[number % 3]
        late = Scoring(Outcome.FAIL, "late", failure_kind=FailureKind.STOPPED_LATE)
        scoring = late if carrier == "bolt" and number % 5 else Scoring(Outcome.PASS, "fine")
        metadata = CallMetadata(other={"carrier": carrier, "call_id": f"{number:05}", "night": number % 2})
        return RealCall(f"{number}.wav", metadata, 5000, scoring, None, None)

    limits, gate = load_gate(None)
    run_id, call_ids = store_real_calls(db, [*map(call, range(90))], agent="a", limits=limits, gate=gate)

    with db.read() as connection:
        causes = explain(connection, Scope(run_id=run_id)).causes
        counts = connection.execute(text("SELECT status, passed, failed FROM run_results")).one()
    assert [cause.factors for cause in causes] == [{"metadata.carrier": ["bolt"]}]
    assert tuple(counts) == ("finished", 66, 24)
    assert judge_run(db, run_id).status == "failed"
    assert scored_calls(db, run_id) == []
    with pytest.raises(InputError, match="real call"):
        plan_replay(db, call_ids[0])


def test_no_copy_of_the_audio_is_kept_if_none_is_wanted(truths, tmp_path):
    code, output = talkover(tmp_path, "score", *truths, "--no-copy")

    assert code == 0, output
    assert rows(tmp_path, "SELECT outcome, recording FROM call_results") == [("pass", None), ("fail", None)]
    assert [path.name for path in (tmp_path / ".talkover").iterdir() if "talkover.db" not in path.name] == []
