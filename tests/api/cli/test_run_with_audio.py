"""A real call made from a user's own noise, room and recordings."""

import json
from functools import partial

import numpy as np
import pytest
import soundfile

from tests.support.cli import rows, talkover, write_matrix
from tests.support.sockets import Served, serving
from tests.support.sounds import encoded, put, tone
from tests.support.stopwatch import Stopwatch

LEVEL_DBFS, SNR_DB, ECHO_LOSS_DB = -20, 35, 30


def test_a_users_noise_room_and_voice_reach_the_agent_and_the_row(tmp_path):
    rng = np.random.default_rng(0)
    response = 0.01 * rng.standard_normal(14_400) * np.geomspace(1, 1e-3, 14_400)
    response[0] = 0.9
    files = {
        "depot/hum.flac": encoded(tone(2000, seconds=5, rate_hz=44_100), 44_100, "FLAC"),
        "lobby.wav": encoded(np.pad(response, (480, 0)), 48_000),
        "ann/wait a moment please.wav": encoded(tone(700)),
        "ann/can you tell me in detail about everything you can help me with.wav": encoded(tone(500)),
    }
    put(tmp_path, files)
    persona = {"name": "ann", "voice": {"recordings": "ann/"}, "level_dbfs": LEVEL_DBFS}
    path = {"noise": "depot/", "snr_db": SNR_DB, "room": "lobby.wav", "echo_loss_db": ECHO_LOSS_DB}

    with serving(Served(partial(Stopwatch, ahead_ms=4000, loud=1500))) as url:
        file = write_matrix(tmp_path, url, persona=persona, **path)
        code, output = talkover(tmp_path, "run", file, "--json", "r.json")

    assert code == 0, output
    (call,) = json.loads((tmp_path / "r.json").read_text())["calls"]
    heard, played = soundfile.read(tmp_path / ".talkover" / call["recording"])[0].T
    assert tone_dbfs(heard, 700) == pytest.approx(LEVEL_DBFS, abs=1)
    assert tone_dbfs(heard, 2000) == pytest.approx(LEVEL_DBFS - SNR_DB, abs=1)
    # Until the caller cuts in, all but the hum is the echo, 100 ms late.
    echo = heard[800:7200].var() - 10 ** (tone_dbfs(heard, 2000) / 10)
    loss_db = 10 * np.log10(played[:6400].var() / echo)
    assert loss_db == pytest.approx(ECHO_LOSS_DB, abs=3)  # This agent buzzes, and the label is for speech.
    assert rows(tmp_path, "SELECT persona, noise, room, snr_db, residual_echo_loss_db FROM call_results") == [
        ("ann", "depot/", "lobby.wav", SNR_DB, pytest.approx(loss_db, abs=1))
    ]


def tone_dbfs(track, hz):
    """In its loudest half second."""
    pieces = np.lib.stride_tricks.sliding_window_view(track, 4000)[::800]
    return 10 * np.log10(2 * np.abs(np.fft.rfft(pieces, norm="forward")[:, hz // 2]).max() ** 2)
