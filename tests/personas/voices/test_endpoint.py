import io
import json
import logging
import threading
import time
import traceback
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import soundfile
from pydantic import ValidationError

from personas.lines import line_key, speak_line
from personas.model import Persona
from personas.voices.base import VoiceError
from personas.voices.endpoint import EndpointVoice

TOKEN = "sk-not-to-be-shown"


def wav(seconds=0.5, level=0.3, rate_hz=24000):
    tone = level * np.sin(2 * np.pi * 440 * np.arange(int(seconds * rate_hz)) / rate_hz)
    soundfile.write(file := io.BytesIO(), np.column_stack([tone, tone]), rate_hz, format="WAV")
    return file.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.asked.append((self.path, self.headers["Authorization"], body))
        self.send_response(self.server.status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        with suppress(ConnectionError):
            for chunk in self.server.chunks:
                time.sleep(self.server.gap_s)
                self.wfile.write(chunk)

    def log_message(self, *_):
        pass


@pytest.fixture
def service():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.status, server.chunks, server.gap_s = [], 200, [wav()], 0
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def persona(url, **voice):
    return Persona(name="p", voice={"endpoint": url, "model": "tts-1", "name": "alloy"} | voice)


def speak(url, token=TOKEN):
    return speak_line(
        persona(url, secret="TTS"), "Mm-hm, $5", take=0, rate_hz=8000, secret={"TTS": token}.get
    )


@pytest.mark.parametrize("streamed", [False, True])
def test_the_answer_is_heard_at_its_own_pitch_and_length(service, streamed):
    if streamed:  # The header was sent before the length was known.
        whole = wav()
        service.chunks = [whole[:4], b"\xff" * 4, whole[8:40], b"\xff" * 4, whole[44:]]

    line = speak(service.url + "/")

    request = {"model": "tts-1", "voice": "alloy", "input": "Mm-hm, $5", "response_format": "wav"}
    assert service.asked == [("/v1/audio/speech", f"Bearer {TOKEN}", request)]
    assert len(line) == pytest.approx(4000, abs=8)
    assert np.abs(np.fft.rfft(line, 8000)).argmax() == 440


def test_with_no_secret_no_token_is_sent(service):
    speak_line(persona(service.url), "Yes", take=0, rate_hz=8000)

    assert service.asked[0][1] is None


@pytest.mark.parametrize(
    ("status", "chunks", "error"),
    [
        (401, [f"bad key {TOKEN}".encode()], "answered 401. Fix: check the token"),
        (307, [], "redirects are not followed"),
        (200, [TOKEN.encode()], "did not answer with audio"),
        (200, [wav(level=0)], "is silent"),
        (200, [wav(0)], "is silent"),
        (200, [wav(121, rate_hz=1000)], "over 120 s"),
        (200, [bytes(2**20)] * 33, "over 32 MiB"),
    ],
)
def test_a_bad_answer_is_explained_and_the_token_is_never_shown(service, caplog, status, chunks, error):
    service.status, service.chunks = status, chunks
    caplog.set_level(logging.DEBUG)

    with pytest.raises(VoiceError, match=error) as raised:
        speak(service.url)

    assert len(service.asked) == 1
    assert TOKEN not in "".join(traceback.format_exception(raised.value)) + caplog.text


def test_a_token_that_is_no_header_is_neither_sent_nor_shown(service):
    with pytest.raises(VoiceError, match="one line of ASCII") as raised:
        speak(service.url, f"{TOKEN}\nmore")

    assert TOKEN not in str(raised.value)
    assert service.asked == []


@pytest.mark.parametrize("gap_s", [0.02, 1])
def test_a_service_that_trickles_or_stalls_is_given_up(service, gap_s):
    service.chunks, service.gap_s = [b"."] * 500, gap_s

    with pytest.raises(VoiceError, match=r"did not answer within 0\.2 s"):
        EndpointVoice(service.url, "tts-1", "alloy", None, timeout_s=0.2).speak("Yes", rate_hz=8000)


def test_a_service_that_has_stopped_is_named(service):
    service.shutdown()
    service.server_close()

    with pytest.raises(VoiceError, match=f"{service.url}/audio/speech could not be reached"):
        speak(service.url)


def test_all_takes_share_one_request_whatever_the_secret():
    url = "http://tts.invalid/v1"

    assert persona(url, secret="TTS").endpoint == (url, "TTS")
    assert line_key(persona(url, secret="TTS"), "Yes", 0) == line_key(persona(url), "Yes", 2)


@pytest.mark.parametrize(
    "voice",
    [
        {"endpoint": "tts.invalid/v1"},
        {"endpoint": "http://tts.invalid:port"},
        {"endpoint": "http://tts.invalid/v1/audio/speech"},
        {"endpoint": f"http://me:{TOKEN}@tts.invalid"},
        {"endpoint": f"http://tts.invalid?key={TOKEN}"},
        {"secret": TOKEN},
    ],
)
def test_a_bad_url_or_a_misplaced_token_is_refused_unquoted(voice):
    with pytest.raises(ValidationError) as raised:
        persona("http://tts.invalid", **voice)

    (error,) = raised.value.errors()
    assert "Fix: " in error["msg"]
    assert TOKEN not in error["msg"]
