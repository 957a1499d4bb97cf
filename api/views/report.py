"""The one-file report: a run's page and its most telling calls, with their audio."""

import base64
import io
import re
from collections import Counter
from typing import BinaryIO

import soundfile
from markupsafe import Markup

from api.views.call import Audio, view_call
from api.views.links import ReportLinks
from api.views.run import whole_run
from api.views.templating import render_bytes
from orchestrator.analysis.summary.neighbours import failures_by_kind, telling_calls
from orchestrator.store.db.database import Database
from orchestrator.store.files.archive import Archive
from scenarios.record.recording import Recording, Samples
from scenarios.timeline.sounds import Span

# Audio small enough to put in a report.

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


# The one-file report: a run's page and its most telling calls, with their audio, to open from disk.

MAX_BYTES = 14_000_000
MAX_CALLS = 16
# For the stylesheets, the scripts, the list of calls and the note on what was left out.
_FRAME_BYTES = 200_000
# The reason that an agent was not reached quotes its URL, of which only the host is fit to travel.
_AGENT_URL = re.compile(
    rb'(wss?://|(?<= at )https?://|\bsips?:)(?:[^\s/<"]*@)?([^\s/?;<"]+)[^\s<"]*?(?=:?[\s<"])', re.IGNORECASE
)


def write_html(db: Database, archive: Archive, run_id: str, stream: BinaryIO) -> None:
    with db.read() as connection:
        view = whole_run(connection, run_id)
        causes = view.diagnosis.explanation.causes if view.diagnosis else []
        contrasts = {cause.listen[0]: cause.contrast for cause in causes if cause.listen}
        named = [each for each in view.telling_calls if each not in contrasts.values()]
        ranked = filter(None, [view.failure, *telling_calls(connection, run_id, causes), *named])
        telling = list(dict.fromkeys(ranked))[:MAX_CALLS]
        failures = Counter(failures_by_kind(connection, run_id))
    unlinked = ReportLinks(run_id)
    room_bytes = MAX_BYTES - _FRAME_BYTES - len(render_bytes("run/sections.html", unlinked, view=view))
    calls, sections, neighbours = [], [], set[str]()
    for call_id in telling:
        shown = view_call(db, archive, call_id, clip, beside=contrasts.get(call_id), with_addresses=False)
        assert shown is not None
        # One passing call may stand beside several, and only the first has its anchor.
        new = {shown.neighbour.call["call_id"]} - neighbours - set(telling) if shown.neighbour else set()
        section = render_bytes("call/held.html", unlinked, shown=shown, anchor_neighbour=bool(new))
        if len(section) > room_bytes:
            break
        room_bytes -= len(section)
        neighbours |= new
        calls.append(shown.call)
        sections.append(Markup(section.decode()))
    page = render_bytes(
        "report.html",
        ReportLinks(run_id, [*neighbours, *(call["call_id"] for call in calls)]),
        view=view,
        calls=calls,
        sections=sections,
        failures_left_out=failures - Counter(call["failure_kind"] for call in calls),
        limits={"calls": MAX_CALLS, "mb": MAX_BYTES // 10**6, "clip_s": LONGEST_CLIP_MS // 1000},
    )
    stream.write(_AGENT_URL.sub(rb"\1\2", page))
