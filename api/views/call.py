"""All that is shown of one call, on its page or in a report."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import structlog

from api.views.story import Check, Entry, Story, clipped, counterpart, deciding_check, moment_of, tell
from api.views.waveform import Waveform, waveform
from orchestrator.analysis.axes import value_text
from orchestrator.analysis.summary.neighbours import (
    Difference,
    Standing,
    differences,
    flattened,
    nearest_pass,
    standing_of,
)
from orchestrator.plan.addresses import masked_route
from orchestrator.plan.calls import PARTS
from orchestrator.spec import CallSpec, Spec, TextSpec
from orchestrator.store.calls.listing import read_call, read_recording_key
from orchestrator.store.db.database import Database
from orchestrator.store.evidence.conversations import Conversation, read_conversation
from orchestrator.store.evidence.timelines import read_timeline
from orchestrator.store.evidence.traces import read_trace
from orchestrator.store.files.archive import Archive
from orchestrator.store.schema.columns import without_queries
from orchestrator.store.schema.tables import CallKind, CallState
from scenarios.record.recording import Recording
from scenarios.record.trace import merged
from scenarios.timeline.sounds import Span
from scenarios.verdict import Outcome
from workers.secrets import redact, secrets_sent_on
from workers.traces.trust import doubt_about, with_trace

# The tables of how a call was set up: its settings and its plan.

# A report travels, and these may hold a credential that nothing marks as one.
_ADDRESSES = ("route.url", "route.headers.", "route.parameters.", "route.options.", "persona.voice.endpoint")


def settings_rows(call: Mapping[str, Any]) -> list[tuple[str, str, str, str]]:
    def shown(column: str | None) -> str:
        value = call[column] if column else None
        return "" if value is None else value_text(round(value) if isinstance(value, float) else value)

    columns = {
        "bargeintype": ("bargeintype", "applied_bargeintype", "measured_bargeintype"),
        "supported_bargeintypes": (None, "supported_bargeintypes", None),
        "bargein": ("bargein", "prompt_bargein", None),
        "kill_on_barge_in": ("kill_on_barge_in", None, None),
        "endpointing_ms": ("endpointing_ms", "applied_endpointing_ms", "measured_endpointing_ms"),
        "echo_loss_db": ("echo_loss_db", None, "residual_echo_loss_db"),
    }
    rows = [(name, shown(asked), shown(said), shown(seen)) for name, (asked, said, seen) in columns.items()]
    if call["kind"] != CallKind.AUDIO:
        rows = [row for row in rows if any(row[1:])]
    custom = flattened(call["spec"].settings.custom, "settings.")
    return [*rows, *((name, clipped(value), "", "") for name, value in custom)]


def plan_rows(spec: Spec, with_addresses: bool) -> dict[str, list[tuple[str, str]]]:
    fields = spec.model_dump(mode="json", exclude={"settings"}, exclude_none=True)
    parts = {name: fields[name] for name in PARTS if isinstance(fields.get(name), dict)}
    if "route" in parts:
        parts["route"] = masked_route(parts["route"])
    loose = {name: fields[name] for name in ("purpose", "seed", "repeat")}
    return {
        part: [
            (name, value if with_addresses or not f"{part}.{name}".startswith(_ADDRESSES) else "(left out)")
            for name, value in flattened(values)
        ]
        for part, values in (parts | {"call": loose}).items()
    }


# What was written in a text call, in order.


def written(conversation: Conversation, clean: Callable[[str], str]) -> list[Entry]:
    """`clean` takes secrets out of a text."""
    return [
        Entry(each.at_ms, each.who, each.what, clipped(clean(each.words))) for each in _entries(conversation)
    ]


def _entries(conversation: Conversation) -> Iterator[Entry]:
    for turn in conversation.turns:
        yield Entry(turn.start_ms, "caller", "Says", turn.text)
        for tool in turn.tool_calls:
            arguments = json.dumps(tool.arguments, ensure_ascii=False)
            yield Entry(turn.end_ms, "agent", "Calls the tool", f"{tool.name} {arguments}")
        if turn.reply:
            yield Entry(turn.end_ms, "agent", "Replies", turn.reply)
        elif not (conversation.failure and turn is conversation.turns[-1]):
            yield Entry(turn.end_ms, "agent", "Says nothing")
    if conversation.failure:
        yield Entry(conversation.turns[-1].end_ms, "agent", "Gives no usable answer", conversation.failure)


_log = structlog.get_logger()
_NOT_ENDED = {
    CallState.PLANNED: "It has not been placed yet.",
    CallState.READY: "It is waiting to be dialled.",
    CallState.DIALLING: "It is on the line now.",
    CallState.RECORDED: "It has ended, and is waiting to be judged.",
    CallState.CANCELLED: "Its run was cancelled before it could be judged.",
}


@dataclass(frozen=True)
class Audio:
    """Where the player finds the two tracks, and how much of the call they hold."""

    span: Span
    caller: str
    agent: str


AudioOf = Callable[[str, Recording, Span], Audio]
"""From a call's id, its recording and the moment that must be heard."""


@dataclass(frozen=True)
class Take:
    """A recording, ready to see and hear."""

    check: Check | None
    story: Story
    close: Waveform
    whole: Waveform | None
    audio: Audio
    trace_doubt: str | None


@dataclass(frozen=True)
class Neighbour:
    call: Mapping[str, Any]
    differences: list[Difference]
    take: Take | str
    is_nearest: bool
    conversation: list[Entry]


@dataclass(frozen=True)
class CallView:
    call: Mapping[str, Any]
    standing: Standing
    verdict: str
    take: Take | str
    """Or why there is nothing to hear."""
    neighbour: Neighbour | None
    settings: list[tuple[str, str, str, str]]
    """A name, and what was asked, reported and measured."""
    plan: dict[str, list[tuple[str, str]]]
    conversation: list[Entry]
    """Of a text call."""
    rule: str | None
    """That of the check that decided the call."""


def view_call(
    db: Database,
    archive: Archive,
    call_id: str,
    audio_of: AudioOf,
    *,
    beside: str | None = None,
    with_addresses: bool = True,
) -> CallView | None:
    """`beside` is the passing call to show, if not the nearest. A replay has its original beside it."""
    with db.read() as connection:
        if (call := read_call(connection, call_id)) is None:
            return None
        standing = standing_of(connection, call_id)
        beside = beside or standing.replay_of
        is_nearest = beside is None
        if is_nearest and call["outcome"] == Outcome.FAIL:
            beside = nearest_pass(connection, call_id)
        other = read_call(connection, beside) if beside else None
    call, take = _cleaned(call), partial(_take, db, archive, audio_of)
    check, neighbour = deciding_check(call), None
    if other:
        other = _cleaned(other)
        failed = other["outcome"] == Outcome.FAIL
        heard = take(other, deciding_check(other) if failed else counterpart(check, other), whole=False)
        apart = differences(call["spec"], other["spec"])
        neighbour = Neighbour(other, apart, heard, is_nearest, _conversation(db, other))
    verdict = (call["outcome"] and call["reason"]) or _NOT_ENDED.get(CallState(standing.state), "")
    plan, heard = plan_rows(call["spec"], with_addresses), take(call, check, whole=True)
    settings = settings_rows(call)
    return CallView(
        call,
        standing,
        verdict,
        heard,
        neighbour,
        settings,
        plan,
        _conversation(db, call),
        check["rule"] if check else None,
    )


def _conversation(db: Database, call: Mapping[str, Any]) -> list[Entry]:
    if call["kind"] != CallKind.TEXT or not call["attempts"]:
        return []
    with db.read() as connection:
        found = read_conversation(connection, call["attempts"][-1]["attempt_id"])
    return written(found, _cleaner(call["spec"])) if found else []


def _cleaner(spec: Spec) -> Callable[[str], str]:
    """Texts were redacted when they were stored, but perhaps by a process that lacked a secret."""
    secrets = secrets_sent_on(spec.route) if isinstance(spec, CallSpec | TextSpec) else {}
    return lambda text: without_queries(redact(text, secrets))


def _cleaned(call: dict[str, Any]) -> dict[str, Any]:
    clean = _cleaner(call["spec"])

    def told(row: dict[str, Any]) -> dict[str, Any]:
        return row | {"reason": row["reason"] and clipped(clean(row["reason"]))}

    return told(call) | {name: [*map(told, call[name])] for name in ("checks", "attempts")}


def _take(
    db: Database,
    archive: Archive,
    audio_of: AudioOf,
    call: Mapping[str, Any],
    check: Check | None,
    *,
    whole: bool,
) -> Take | str:
    with db.read() as connection:
        stored = read_recording_key(connection, call["call_id"])
        assert stored is not None
        if stored.was_recorded and stored.audio_removed_at:
            return f"Its recording was removed on {stored.audio_removed_at:%Y-%m-%d}. The findings are kept."
        if call["kind"] == CallKind.TEXT:
            return "It was made in text, so it has no audio."
        if stored.recording is None and call["kind"] == CallKind.RECORDING:
            return "No copy of its audio was kept. Listen to the file that was scored."
        if stored.recording is None:
            return "It left no recording." if call["outcome"] else "It has no recording."
        posted = read_trace(connection, stored.attempt_id)
        account = read_timeline(connection, call["call_id"])
    try:
        recording = archive.load(stored.recording)
    except FileNotFoundError:
        return "Its recording is not here. Set TALKOVER_HOME or TALKOVER_STORAGE_URL as its run had them."
    except Exception:  # Each storage backend has errors of its own, and the findings are still worth showing.
        _log.exception("cannot read a recording", call_id=call["call_id"])
        return "Its recording cannot be read. The log says why."
    if not len(recording.agent):
        return "It ended before any audio."
    audible_dbfs, clean = call["spec"].limits.audible_dbfs, _cleaner(call["spec"])
    doubt = doubt_about(posted, recording, audible_dbfs)
    recording = with_trace(recording, posted, None)
    recording = replace(recording, trace=merged(recording.trace, posted.from_spans))
    moment = moment_of(check, recording.duration_ms)
    story = tell(recording, account, audible_dbfs, call["checks"], moment, clean)
    return Take(
        check,
        story,
        waveform(recording, story, moment, labelled=True),
        waveform(recording, story, Span(0, recording.duration_ms), labelled=False) if whole else None,
        audio_of(call["call_id"], recording, moment),
        doubt and clean(doubt),
    )
