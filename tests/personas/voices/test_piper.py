import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants
from huggingface_hub.errors import OfflineModeIsEnabled

from personas.voices.base import VoiceError
from personas.voices.hub import REVISIONS, fetch
from personas.voices.piper import PiperVoice
from tests.support.sockets import dead_port

JOHN = "en_US-john-medium"
PINNED = REVISIONS["rhasspy/piper-voices"]


def test_the_seed_alone_decides_the_take():
    first, other, again = (PiperVoice(JOHN).speak("Operator", seed=s, rate_hz=8000) for s in (1, 2, 1))

    assert first.dtype == np.float32
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_the_sample_rate_does_not_change_the_duration():
    narrow, wide = (PiperVoice(JOHN).speak("Operator", rate_hz=rate_hz) for rate_hz in (8000, 16000))

    assert len(wide) == pytest.approx(2 * len(narrow), abs=2)


def test_an_empty_text_is_refused():
    with pytest.raises(VoiceError, match="nothing to say"):
        PiperVoice(JOHN).speak("", rate_hz=8000)


def test_offline_with_no_cached_voice_the_first_refusal_says_what_to_fetch_and_where_to_put_it(tmp_path):
    code = f"from personas.voices.piper import PiperVoice; PiperVoice({JOHN!r}).speak('Hi', rate_hz=8000)"

    with dead_port() as port:
        env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{port}",
            "HF_HUB_CACHE": str(tmp_path),
            "NO_PROXY": "127.0.0.1",
        }
        done = subprocess.run(
            [sys.executable, "-c", code], env=os.environ | env, capture_output=True, text=True
        )

    error = done.stderr.splitlines()[-1]
    assert "Retrying" not in done.stderr
    assert "VoiceError" in error
    assert f"en/en_US/john/medium/{JOHN}.onnx.json" in error
    assert f"--revision {PINNED}" in error
    assert str(tmp_path) in error


def test_a_cached_file_is_used_only_if_it_is_of_the_pinned_revision(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    folder = tmp_path / "models--rhasspy--piper-voices"
    other = "a" * 40
    files = {
        f"snapshots/{other}/voice": "",
        f"snapshots/{other}/further": "",
        f"snapshots/{PINNED}/voice": "pinned",
    }
    for path, text in (files | {"refs/main": other}).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)

    assert fetch("rhasspy/piper-voices", "voice").read_text() == "pinned"
    with pytest.raises(OfflineModeIsEnabled):
        fetch("rhasspy/piper-voices", "further")


@pytest.mark.parametrize(
    "file", ["docs/reference/commands.md", "docs/reference/personas.md", "examples/pipecat_bot.py"]
)
def test_the_manual_and_the_example_name_the_pinned_revision(file):
    assert PINNED in (Path(__file__).parents[3] / file).read_text("utf-8")
