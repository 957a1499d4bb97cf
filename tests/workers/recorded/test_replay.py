import json

import numpy as np
import pytest
import soundfile

from orchestrator.plan.inputs.call_metadata import CallMetadata
from orchestrator.plan.load import load_plan
from orchestrator.settings import Settings
from orchestrator.store.files.audio import clips_from, keep_audio
from orchestrator.store.files.storage import Storage
from reference_agent.resources import load
from reference_agent.sessions.twilio import TwilioSession
from scenarios.record.recording import Said
from scenarios.scoring import score
from scenarios.script.model import Limits
from tests.support.mixtures import PER_MS, Conditions, conversation, save, synthesised
from tests.support.virtual import place
from workers.context import rules_of
from workers.recorded.batch import scenario_files, score_file
from workers.render.cache import ArrayCache
from workers.render.stems import Studio

QUIET_DBFS = -42


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A quiet caller, under an echo as loud as they are."""
    folder, rng = tmp_path_factory.mktemp("saved"), np.random.default_rng(2)
    call = conversation(synthesised("brisk")[3:4], synthesised("calm"), [1500], rng)
    conditions = Conditions(caller_dbfs=QUIET_DBFS, snr_db=40, echo_loss_db=20, echo_delay_ms=120)
    path = save(call, conditions, folder / "a {b}: #1.wav", rng)
    (files,) = scenario_files(score_file(path, CallMetadata(), Limits(), caller_channel=0))
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return call, *(folder / name for name in files)


def replay(scenario, **parameters):
    route = {"protocol": "twilio", "url": "ws://127.0.0.1/ws"}
    matrix = {
        "agent": {"name": "a", "routes": {"r": route}},
        "matrix": {"scenario": scenario.name},
        "seed": 1,
    }
    (file := scenario.with_name("matrix.json")).write_text(json.dumps(matrix))
    plan, storage, cache_dir = load_plan(file), Storage(str(scenario.parent)), Settings().cache_dir
    keep_audio(storage, plan.audio)
    *_, spec = plan.calls()
    stems = Studio(ArrayCache(cache_dir / "stems"), clips_from(storage)).render(spec)
    session = TwilioSession(load(cache_dir / "reference-agent"))
    recording = place(session, spec.script, rules_of(spec), stems, {"understands": "false", **parameters})
    session.close("the call is over")
    return spec, recording, score(recording, spec.script, rules_of(spec), ())


def test_the_saved_voice_is_the_callers_at_its_own_level_without_the_echo(saved):
    call, _, audio = saved
    voice = soundfile.read(audio)[0][: 1000 * PER_MS]
    start = round(call.overlaps[0][0] * PER_MS)
    said = call.caller * 10 ** (QUIET_DBFS / 20)
    starts = range(start - 50 * PER_MS, start + 50 * PER_MS)

    assert min(np.var(voice - said[at : at + len(voice)]) for at in starts) < np.var(voice) / 30


def test_a_saved_overlap_is_replayed_at_its_offset_and_level_and_a_fault_free_agent_stops(saved):
    call, scenario, _ = saved
    offset_ms = call.overlaps[0][0] - np.flatnonzero(call.agent)[0] / PER_MS

    spec, recording, scoring = replay(scenario)

    assert scoring.outcome == "pass", scoring.reason
    assert spec.script.name.startswith("recorded-overlap-")
    assert spec.script.steps[0].at.into_ms == pytest.approx(offset_ms, abs=50)
    line = next(each for each in recording.events if isinstance(each, Said) and each.intent == "cut-in")
    sent = recording.caller[round(line.start_ms * 8) : round(line.end_ms * 8)] / 32768
    assert 10 * np.log10(np.mean(sent**2)) == pytest.approx(QUIET_DBFS, abs=4)


def test_an_agent_whose_level_gate_is_too_high_fails_on_the_quiet_voice(saved):
    assert replay(saved[1], faults="high-level-gate")[2].failure_kind == "did-not-stop"
