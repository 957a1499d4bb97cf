from functools import partial

import pytest

from orchestrator.plan.inputs.blobs import pack
from tests.support.cli import talkover, write_matrix
from tests.support.server import serve
from tests.support.sockets import dead_port
from tests.support.sounds import encoded, put

FAN = encoded()
SCHEDULE = ("schedule", "create", "matrix.json", "--cron", "0 0 29 2 *")


def kept(folder):
    return [file.read_bytes() for file in folder.glob(".talkover/audio/*")]


@pytest.fixture
def write(tmp_path):
    put(tmp_path, {"fan.wav": FAN})
    with dead_port() as port:
        yield partial(write_matrix, tmp_path, f"ws://127.0.0.1:{port}/", noise="fan.wav")


def test_a_server_is_sent_the_audio_that_it_lacks_and_no_more(tmp_path, write):
    (home := tmp_path / "server").mkdir()
    write()
    with serve(home) as server:
        first = talkover(tmp_path, *SCHEDULE, "--server", server.url)
        written_ns = [file.stat().st_mtime_ns for file in home.glob(".talkover/audio/*")]
        second = talkover(tmp_path, *SCHEDULE, "--server", server.url)
        assert [file.stat().st_mtime_ns for file in home.glob(".talkover/audio/*")] == written_ns

        # The server refuses this one after the upload, so that no call is placed.
        write(noise="new/", persona="nobody")
        put(tmp_path, {"new/hum.wav": FAN})
        third = talkover(tmp_path, "run", "matrix.json", "--server", server.url)

    assert (first[0], second[0], third[0]) == (0, 0, 2), (first, second, third)
    assert set(kept(home)) == {pack({"fan": FAN}), pack({"hum": FAN})}


def test_a_schedule_on_the_database_keeps_its_audio(tmp_path, write):
    write()

    assert talkover(tmp_path, *SCHEDULE)[0] == 0
    assert kept(tmp_path) == [pack({"fan": FAN})]


@pytest.mark.parametrize("command", ["run", "check"])
def test_files_are_kept_and_an_unknown_reference_is_refused_before_any_call(tmp_path, write, command):
    write(noise=["fan.wav", f"old.wav#{'0' * 64}"])

    code, output = talkover(tmp_path, command, "matrix.json")

    assert (code, "'old.wav' is not in the storage" in output) == (2, True), output
    assert kept(tmp_path) == [pack({"fan": FAN})]
