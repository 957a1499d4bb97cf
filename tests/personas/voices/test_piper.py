import os
import subprocess
import sys

import numpy as np
import pytest

from personas.voices.base import VoiceError
from personas.voices.piper import PiperVoice
from tests.support.sockets import dead_port

JOHN = "en_US-john-medium"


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
    assert str(tmp_path) in error
