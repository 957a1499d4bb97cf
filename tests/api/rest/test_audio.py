import hashlib

import numpy as np
import pytest

from api.rest import audio
from orchestrator.plan.inputs.blobs import pack
from tests.support.rest import MATRIX, problem
from tests.support.sounds import encoded, put

FAN = encoded()


def with_axes(**axes):
    return MATRIX | {"matrix": MATRIX["matrix"] | axes}


def path_of(blob):
    return f"/v1/audio/{hashlib.sha256(blob).hexdigest()}"


def post(client, content=FAN):
    return client.post("/v1/audio", params={"name": "fan.wav"}, content=content)


def test_a_reference_is_refused_until_its_file_is_posted(lite):
    blob = pack({"fan": FAN})
    reference = f"fan.wav#{hashlib.sha256(blob).hexdigest()}"
    matrix = with_axes(preset={"name": "p", "noise": reference})

    before = problem(lite.post("/v1/runs", json=matrix))

    assert (before["field"], "POST it to /v1/audio" in before["fix"]) == ("matrix.preset.noise", True)
    assert post(lite).json() == {"reference": reference}
    assert lite.post("/v1/runs", json=matrix).status_code == 201


def test_the_server_has_a_blob_once_it_is_put_and_while_it_is_whole(lite, tmp_path):
    blob = pack({"a": FAN, "b": FAN})

    assert lite.head(path_of(blob)).status_code == 404
    assert lite.put(path_of(blob), content=blob).status_code == 204
    assert lite.head(path_of(blob)).status_code == 200
    next((tmp_path / "audio").iterdir()).write_bytes(blob[:-1])
    assert lite.head(path_of(blob)).status_code == 404


def test_what_is_not_the_audio_that_it_claims_to_be_is_not_kept(lite, tmp_path):
    silent = pack({"a": FAN, "b": encoded(np.zeros(99))})

    assert problem(lite.put(path_of(FAN), content=pack({"a": FAN})))["field"] == "sha256"
    assert "POST /v1/audio" in problem(lite.put(path_of(FAN), content=FAN))["fix"]
    assert "'b' is silent" in problem(lite.put(path_of(silent), content=silent))["cause"]
    assert "cut short" in problem(post(lite, FAN[:999]))["cause"]
    assert not (tmp_path / "audio").exists()


def test_too_much_is_refused_whether_or_not_its_length_is_given(lite, monkeypatch):
    monkeypatch.setattr(audio, "MAX_AUDIO_BYTES", len(FAN))

    assert [post(lite, body).status_code for body in (FAN, FAN + b"0", iter([FAN, b"0"]))] == [201, 413, 413]


def test_a_storage_that_cannot_be_written_is_an_outage(lite, tmp_path):
    (tmp_path / "audio").write_text("a file is in the way")

    assert problem(post(lite), 503)["field"] == "storage"


def test_a_path_is_refused_even_where_the_server_has_such_a_file(lite, tmp_path):
    put(tmp_path, {"d/fan.wav": FAN})
    file, voice = str(tmp_path / "d/fan.wav"), {"recordings": str(tmp_path / "d")}
    matrices = [{"noise": [["pink", file]]}, {"room": file}, {"persona": {"name": "p", "voice": voice}}]

    answers = [lite.post("/v1/runs", json=with_axes(**axes)) for axes in matrices]
    answers.append(lite.put("/v1/presets/own", json={"extends": {"name": "base", "noise": file}}))

    assert all("the service reads none" in problem(answer)["cause"] for answer in answers)


def test_the_server_checks_lines_against_the_recordings_that_it_has(lite):
    persona = {"name": "p", "voice": {"recordings": post(lite).json()["reference"]}}

    assert "recordings lack" in problem(lite.post("/v1/runs", json=with_axes(persona=persona)))["cause"]


@pytest.mark.parametrize("variable", ["TALKOVER_ALLOWED_HOSTS", "TALKOVER_HOSTS_FOR_SECRET_TTS"])
def test_a_speech_service_is_held_to_the_host_lists(monkeypatch, request, variable):
    monkeypatch.setenv(variable, "127.0.0.1:8765")
    lite = request.getfixturevalue("lite")

    def submit(port):
        voice = {"endpoint": f"http://127.0.0.1:{port}/v1", "model": "m", "name": "n", "secret": "TTS"}
        return lite.post("/v1/runs", json=with_axes(persona={"name": "p", "voice": voice}))

    refusal = problem(submit(8766))

    assert (refusal["field"], variable in refusal["fix"]) == ("matrix.persona.voice.endpoint", True)
    assert submit(8765).status_code == 201
