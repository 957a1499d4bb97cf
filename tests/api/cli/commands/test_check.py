from functools import cache, partial

import numpy as np
import pytest

from presets.g711 import decode_ulaw, encode_ulaw
from scenarios.timeline.audio_format import damage, judge_ulaw_8k
from tests.support.cli import talkover, write_matrix
from tests.support.sockets import Served, dead_port, serving
from tests.support.spoken import speak
from tests.support.stopwatch import Stopwatch

VOICES = ["en_US-john-medium", "en_US-ljspeech-medium"]


@cache
def speech(voice, rate_hz):
    samples = speak(voice, "Good morning. How may I help you?", rate_hz)
    return (samples * 3000 / samples.std()).clip(-32767, 32767).astype(np.int16)


@pytest.mark.parametrize("voice", VOICES)
@pytest.mark.parametrize(("rate_hz", "named"), [(8000, "sounds right"), (16000, "slow"), (24000, "slow")])
def test_speech_sent_at_the_wrong_rate_is_noticed(voice, rate_hz, named):
    finding = judge_ulaw_8k(decode_ulaw(encode_ulaw(speech(voice, rate_hz))))

    assert finding.fits is (rate_hz == 8000)
    assert named in finding.detail


@pytest.mark.parametrize("voice", VOICES)
@pytest.mark.parametrize("rate_hz", [8000, 24000])
def test_pcm_sent_as_mu_law_is_noticed(voice, rate_hz):
    assert "16-bit PCM" in judge_ulaw_8k(decode_ulaw(speech(voice, rate_hz).view(np.uint8))).detail


def test_the_rate_of_a_tone_is_not_guessed():
    assert judge_ulaw_8k((3000 * np.sin(np.arange(16000) * 0.3)).astype(np.int16)).fits is None


@pytest.mark.parametrize("voice", VOICES)
def test_sound_speech_shows_no_damage(voice):
    assert damage(speech(voice, 16000), speech(voice, 8000)) is None


@pytest.mark.parametrize(
    ("channels", "endpointing_ms", "to_fix", "told"),
    [(1, 700, [], "long, and it stops for the caller"), (2, None, ["hears", "sample"], "it is deaf")],
)
def test_check_places_three_calls_and_tells_what_to_fix(tmp_path, channels, endpointing_ms, to_fix, told):
    said = encode_ulaw(speech(VOICES[1], 8000).repeat(channels)).tobytes()
    agent = Served(partial(Stopwatch, said * 2, (said,), ahead_ms=4000, endpointing_ms=endpointing_ms))
    with serving(agent) as url:
        code, output = talkover(
            tmp_path, "check", write_matrix(tmp_path, url, repeats=5, cap=2, limits={"max_call_s": 30})
        )

    assert (code, len(agent.requests), agent.peak) == (1 if to_fix else 0, 3, 2), output
    assert told in output
    assert [line.split()[1] for line in output.splitlines() if line.startswith("  FIX")] == to_fix


def test_check_names_an_unreachable_route(tmp_path):
    with dead_port() as port:
        code, output = talkover(tmp_path, "check", write_matrix(tmp_path, f"ws://127.0.0.1:{port}/ws"))

    assert code == 3
    assert f"cannot reach the agent at ws://127.0.0.1:{port}/ws: connection refused" in output


def test_check_dials_nothing_if_it_cannot_keep_the_recording(tmp_path):
    (tmp_path / ".talkover").write_text("a file, where a folder is needed")
    with dead_port() as port:
        code, output = talkover(tmp_path, "check", write_matrix(tmp_path, f"ws://127.0.0.1:{port}/ws"))

    assert code == 2
    assert output.startswith("TALKOVER_HOME: cannot keep files in")
