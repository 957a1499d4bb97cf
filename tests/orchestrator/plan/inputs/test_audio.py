import json
import subprocess
import sys

import numpy as np
import pytest

from orchestrator.errors import InputError
from orchestrator.plan.inputs import audio_files
from orchestrator.plan.inputs.blobs import unpack
from orchestrator.plan.load import load_plan
from orchestrator.plan.matrix.library import load_persona, load_preset
from orchestrator.plan.planner import plan_matrix
from orchestrator.plan.probes import plan_check
from orchestrator.store.files.audio import clips_from, keep_audio
from orchestrator.store.files.storage import Storage
from presets.model import digest_of, label_of
from tests.support.sounds import encoded, put, tone

HEAD = """agent:
  name: a
  dialogue: {ask_for_long_answer: help}
  routes: {r: {protocol: twilio, url: 'ws://127.0.0.1:1/'}}
matrix:
  scenario: {name: s, check: stop, steps: [{do: cut-in, say: stop please}]}
"""
FIRST_LINE = HEAD.count("\n") + 1
FAN, HUM = encoded(tone(300)), encoded(tone(500), kind="FLAC")


@pytest.fixture
def plan(tmp_path):
    def make(*axes, files=None):
        put(tmp_path, (files or {}) | {"m.yaml": HEAD + "".join(f"  {axis}\n" for axis in axes)})
        return load_plan(tmp_path / "m.yaml")

    return make


@pytest.fixture
def refused(plan):
    def only_problem(*axes, files=None):
        with pytest.raises(InputError) as caught:
            plan(*axes, files=files)
        (problem,) = caught.value.problems
        return problem

    return only_problem


def conditions(plan):
    return [call.conditions for call in plan.calls() if call.purpose == "test"]


def test_files_and_folders_on_an_axis_are_shown_by_name_and_heard_by_content(plan, tmp_path):
    clutter = dict.fromkeys(["cafe/README", "cafe/.DS_Store", "cafe/._a.wav", "cafe/old.wav/x"], "text")
    files = {"FAN.WAV": FAN, "cafe/a.wav": FAN, "cafe/b.FLAC": HUM, **clutter}
    planned = plan("noise: [pink, FAN.WAV, [pink, ./cafe]]", files=files)
    storage = Storage(str(tmp_path / "storage"))
    keep_audio(storage, planned.audio)
    (tmp_path / "FAN.WAV").unlink()

    pitches = {
        label_of(name): {
            stem: np.abs(np.fft.rfft(clip)).argmax() for stem, clip in clips_from(storage)(name, 8000).items()
        }
        for each in conditions(planned)
        for name in each.noise
        if name != "pink"
    }

    assert planned.axes["noise"] == ("pink", "FAN.WAV", "cafe/+pink")
    assert pitches == {"FAN.WAV": {"FAN": 300}, "cafe/": {"a": 300, "b": 500}}


def test_a_path_is_relative_to_the_file_that_names_it(plan, tmp_path):
    files = {"p/base/b.yaml": "room: ir.wav", "p/base/ir.wav": FAN, "p/n.flac": HUM, "ir.wav": HUM}
    planned = plan(
        "preset: p/own.yaml", files=files | {"p/own.yaml": "{extends: base/b.yaml, noise: n.flac}"}
    )
    (drawn,), collected = conditions(planned), {}

    assert unpack(planned.audio[digest_of(drawn.room)]) == {"ir": FAN}
    assert unpack(planned.audio[digest_of(drawn.noise[0])]) == {"n": HUM}
    assert load_preset(str(tmp_path / "p/own.yaml"), collected).room == drawn.room
    assert collected == planned.audio


def test_a_digest_follows_the_content_and_not_the_place(plan):
    files = {"a/x.wav": FAN, "b/x.WAV": FAN, "c/x.wav": HUM, "d/y.wav": FAN}
    planned = plan("noise: [a/, b/, c/, d/]", files=files)
    digests = {label_of(reference): digest_of(reference) for reference in planned.audio_fields}

    assert digests["a/"] == digests["b/"]
    assert len({*digests.values()}) == 3


@pytest.mark.parametrize("written", ["s/fan.wav", "fan.wav", "[[s/fan.wav]]"])
def test_an_exclusion_names_a_file_by_its_path_or_its_name(plan, written):
    planned = plan("noise: [pink, s/fan.wav]", f"exclude: [{{noise: {written}}}]", files={"s/fan.wav": FAN})

    assert [each.noise for each in conditions(planned)] == [("pink",)]


@pytest.mark.parametrize(
    ("axis", "files", "cause"),
    [
        ("noise: [pink, [pink, gone.wav]]", {}, "gone.wav': No such file"),
        ("preset: {name: p, noise: [gone/]}", {}, "gone': No such file"),
        ("noise: d/", {"d/README": "text"}, "has no audio"),
        ("noise: d/", {"d/a.wav": FAN, "d/b.wav": b""}, "b.wav' is empty"),
        ("noise: d/", {"d/a.wav": FAN, "d/b.m4a": b"1234"}, "b.m4a' is broken, or is not WAV"),
        ("noise: d/", {"d/a.wav": FAN, "d/a.flac": HUM}, "same stem"),
        ("noise: [a/x.wav, b/x.wav]", {"a/x.wav": FAN, "b/x.wav": HUM}, "also named 'x.wav'"),
        ("room: r.wav", {"r.wav": encoded(np.zeros(99))}, "r.wav' is silent"),
        ("room: r.wav", {"r.wav": encoded(tone(seconds=21))}, "too long for an impulse response"),
        ("room: d/", {"d/a.wav": FAN, "d/b.wav": FAN}, "one impulse response"),
        ("persona: {name: p, voice: {recordings: gone}}", {}, "gone': No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_audio_that_cannot_be_used_is_named_once_at_its_line(refused, axis, files, cause):
    problem = refused(axis, files=files)

    assert cause in problem.cause
    assert problem.line == FIRST_LINE


@pytest.mark.parametrize(("limit", "value"), [("MAX_FILES", 2), ("MAX_AUDIO_BYTES", 2 * len(FAN))])
def test_a_folder_is_taken_up_to_its_limits(plan, refused, monkeypatch, limit, value):
    monkeypatch.setattr(audio_files, limit, value)

    assert plan("noise: d/", files={"d/a.wav": FAN, "d/b.wav": FAN}).audio
    assert " than " in refused("noise: d/", files={"d/c.wav": FAN}).cause


def test_recordings_must_hold_every_line_that_their_persona_says(plan, refused, tmp_path):
    persona = "persona: [calm, ann.yaml]"
    put(tmp_path, {"ann.yaml": "voice: {recordings: words}"})

    ask = refused(persona, files={"words/stop.wav": FAN, "words/please.wav": FAN})
    (tmp_path / "words/please.wav").rename(tmp_path / "words/help.wav")
    cut_in = refused(persona)
    planned, collected = plan("persona: ann.yaml", files={"words/please.wav": FAN}), {}

    assert (ask.field, cut_in.field) == ("agent.dialogue.ask_for_long_answer", "matrix.scenario")
    assert cut_in.cause == "the persona 'ann' cannot say 'stop please': its recordings lack 'please'"
    assert {call.script.lines for calls in plan_check(planned).values() for call in calls} == {("help",)}
    assert digest_of(load_persona(str(tmp_path / "ann.yaml"), collected).voice.recordings) in collected


def test_a_line_that_a_voice_cannot_say_is_refused_unless_no_call_has_both(matrix, problems):
    service = {"name": "far", "voice": {"endpoint": "http://127.0.0.1:1/v1", "model": "m", "name": "n"}}
    scenario = {"name": "s", "check": "stop", "steps": [{"do": "cut-in", "say": "mm-hm"}]}
    axes = {"scenario": ["interrupt", scenario], "persona": ["calm", service]}

    assert "'calm' cannot say 'mm-hm'" in problems(matrix(axes))["matrix.scenario[1]"]
    assert plan_matrix(matrix(axes, exclude=[{"scenario": "s", "persona": "calm"}])).call_count == 3


def test_a_speech_services_secret_is_one_that_the_run_needs(matrix):
    voice = {"endpoint": "http://127.0.0.1:1/v1", "model": "m", "name": "n", "secret": "TTS"}

    assert plan_matrix(matrix({"persona": {"name": "p", "voice": voice}})).secret_names == {"TTS"}


def test_axes_that_combine_badly_are_refused_wherever_they_meet_unless_excluded(matrix, problems):
    axes = {"echo_loss_db": 20, "echo_delay_ms": [300, 20, 200], "codec": ["none", "opus"]}

    (problem,) = problems(matrix(axes)).values()

    assert "codec 'opus' and echo_delay_ms '20'" in problem
    assert plan_matrix(matrix(axes, exclude=[{"echo_delay_ms": 20, "codec": "opus"}])).call_count == 5


def test_off_is_a_kind_of_echo_control_and_not_false(plan):
    planned = plan("echo_loss_db: 20", "echo_control: [off, converging]")

    assert {each.echo_control for each in conditions(planned)} == {"off", "converging"}


def test_planning_without_audio_loads_no_audio_library(matrix, tmp_path):
    (tmp_path / "m.json").write_text(json.dumps(matrix({"noise": "pink"})))
    command = [sys.executable, "-X", "importtime", "-c", "from api.cli.main import main; main()"]

    done = subprocess.run(
        [*command, "plan", "m.json"], cwd=tmp_path, capture_output=True, text=True, check=True
    )

    loaded = {line.split()[-1] for line in done.stderr.splitlines()}
    assert loaded & {"numpy", "soundfile", "orchestrator.plan.inputs.audio_files"} == {
        "orchestrator.plan.inputs.audio_files"
    }
