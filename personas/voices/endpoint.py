"""A voice of any service that answers OpenAI's POST /audio/speech."""

import io
import time

import numpy as np
from numpy.typing import NDArray

from personas.voices.base import VoiceError
from personas.voices.wav import JoinedWavs, with_true_length

_MAX_ANSWER_BYTES = 32 * 2**20
_MAX_SPEECH_S = 120
_FIXES = {
    401: "check the token in the voice's secret",
    403: "check the token in the voice's secret",
    404: "check the endpoint, model and name",
    429: "wait, or raise the service's quota",
}


class EndpointVoice:
    """Nothing that the service sends is quoted in an error, since it may repeat the token."""

    def __init__(self, url: str, model: str, name: str, token: str | None, *, timeout_s: float = 60) -> None:
        self._url = f"{url}/audio/speech"
        self._request = {"model": model, "voice": name, "response_format": "wav"}
        self._token = token
        self._timeout_s = timeout_s

    def speak(self, text: str, *, rate_hz: int) -> NDArray[np.float32]:
        import soundfile
        import soxr

        try:
            with soundfile.SoundFile(io.BytesIO(with_true_length(self._fetch(text)))) as file:
                own_hz = file.samplerate
                # Not by the header's length, which a service that streams cannot know.
                frames = min(_MAX_SPEECH_S * own_hz + 1, _MAX_ANSWER_BYTES // file.channels)
                samples = file.read(frames, "float32", always_2d=True).mean(axis=1)
        except JoinedWavs:
            raise self._error("answered with several WAV files", "use a service that sends one") from None
        except soundfile.SoundFileError:
            raise self._error("did not answer with audio", "use a service that offers WAV") from None
        if len(samples) >= frames:
            raise self._error(f"answered with over {_MAX_SPEECH_S} s of audio", "shorten the line")
        if not np.isfinite(samples).all():
            raise self._error("answered with samples that are not numbers", "check the service")
        return np.asarray(soxr.resample(samples, own_hz, rate_hz), np.float32)

    def _fetch(self, text: str) -> bytes:
        import httpx

        headers = {"Accept-Encoding": "identity"}  # A compressed answer could outgrow the limit at once.
        if self._token is not None:
            if not (self._token.isascii() and self._token.isprintable() and self._token.strip()):
                raise self._error("cannot be sent the voice's secret", "make it one line of ASCII")
            headers["Authorization"] = f"Bearer {self._token.strip()}"
        late = self._error(f"did not answer within {self._timeout_s:g} s", "check the service")
        deadline = time.monotonic() + self._timeout_s
        body = bytearray()
        try:
            with httpx.stream(
                "POST",
                self._url,
                json=self._request | {"input": text},
                headers=headers,
                timeout=self._timeout_s,
                follow_redirects=False,
            ) as response:
                if (status := response.status_code) != 200:
                    fix = _FIXES.get(status, "check the model and name, and the service's log")
                    fix = "redirects are not followed, so give the final URL" if status // 100 == 3 else fix
                    raise self._error(f"answered {status}", fix)
                for chunk in response.iter_raw():
                    body += chunk
                    if len(body) > _MAX_ANSWER_BYTES:
                        raise self._error(f"sent over {_MAX_ANSWER_BYTES >> 20} MiB", "shorten the line")
                    if time.monotonic() > deadline:
                        raise late
        except httpx.TimeoutException:
            raise late from None
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            cause = f"could not be reached ({type(error).__name__})"
            raise self._error(cause, "check the endpoint, and that the service is running") from None
        return bytes(body)

    def _error(self, what: str, fix: str) -> VoiceError:
        return VoiceError(f"{self._url} {what}", fix)
