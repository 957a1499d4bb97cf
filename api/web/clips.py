"""Audio small enough to put in a report."""

import base64
import io

import soundfile

from api.web.call_view import Audio
from scenarios.recording import Recording, Samples
from scenarios.timeline.sounds import Span

LONGEST_CLIP_MS = 45_000
_COMPRESSION = 0.7


def clip(_: str, recording: Recording, moment: Span) -> Audio:
    """The whole of a short call, and of a long one the stretch around `moment`."""
    centred_ms = (moment.start_ms + moment.end_ms - LONGEST_CLIP_MS) / 2
    # On a whole second, and so on a whole sample.
    start_s = int(max(0, min(centred_ms, recording.duration_ms - LONGEST_CLIP_MS + 999)) // 1000)
    span = Span(1000 * start_s, min(1000 * start_s + LONGEST_CLIP_MS, recording.duration_ms))
    rate_hz = recording.rate_hz
    stretch = slice(start_s * rate_hz, round(span.end_ms * rate_hz / 1000))
    # Apart, since a stereo codec would leak one voice into the other's track.
    caller, agent = (_data_url(track[stretch], rate_hz) for track in (recording.caller, recording.agent))
    return Audio(span, caller, agent)


def _data_url(samples: Samples, rate_hz: int) -> str:
    """Vorbis gives back each sample in its place, where MP3 would delay them all."""
    ogg = io.BytesIO()
    with soundfile.SoundFile(
        ogg, "w", rate_hz, 1, "VORBIS", format="OGG", compression_level=_COMPRESSION
    ) as file:
        # The encoder keeps a whole write on the stack.
        for start in range(0, len(samples), rate_hz):
            file.write(samples[start : start + rate_hz])
    return f"data:audio/ogg;base64,{base64.b64encode(ogg.getvalue()).decode()}"
