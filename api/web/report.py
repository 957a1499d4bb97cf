"""The one-file report: a run's page and its most telling calls, with their audio, to open from disk."""

import re
from collections import Counter
from typing import BinaryIO

from markupsafe import Markup

from api.web.call_view import view_call
from api.web.clips import LONGEST_CLIP_MS, clip
from api.web.links import ReportLinks
from api.web.run_view import whole_run
from api.web.templating import render_bytes
from orchestrator.analysis.neighbours import failures_by_kind, telling_calls
from orchestrator.store.archive import Archive
from orchestrator.store.database import Database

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
