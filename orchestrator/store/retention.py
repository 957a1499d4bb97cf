"""Takes a run out of the tables: its words alone once it is old, or all of it when it is deleted.

Its words are its recordings, traces, spans, timelines, caller's lines, text cases, tool calls and reasons.
Outcomes, measures, conditions, names, metadata and file names stay.
"""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    Table,
    Text,
    bindparam,
    cast,
    delete,
    exists,
    func,
    select,
    update,
)

from orchestrator.plan.inputs.blobs import sha256_of
from orchestrator.store.calls.specs import read_parts
from orchestrator.store.calls.transitions import ACTIVE, lock_runs
from orchestrator.store.db.database import Database, clock, note_erasure
from orchestrator.store.evidence.spans import forget_orphans_between
from orchestrator.store.evidence.timelines import forget_words
from orchestrator.store.evidence.traces import forget_traces
from orchestrator.store.schema import tables
from orchestrator.store.schema.columns import Reason
from orchestrator.store.schema.tables import (
    AttemptStatus,
    CallKind,
    attempts,
    calls,
    runs,
    scorings,
    spec_parts,
)
from orchestrator.store.service.webhooks import RUN_HAS_ENDED
from presets.model import digests_in

REMOVED = "(removed by retention)"
# What a script keeps. A field that is added later goes, until it is listed here.
_WORDLESS = {
    "name",
    "check",
    "also",
    "cut_in_ms",
    "pause_ms",
    "patience_ms",
    "greets",
    "policy",
    "perturbation",
    "language",
}
_ABANDONED_AFTER = timedelta(days=1)
_LAST_EXPORT = timedelta(minutes=1)


@dataclass(frozen=True)
class Sources:
    """What runs' audio was rendered from."""

    uploads: set[str]
    """The digests of users' audio and case files."""
    texts: set[str]


def runs_with_old_audio(db: Database, keep_days: float) -> list[str]:
    """A local run whose command was killed never ends, so it counts from its last call."""
    with db.read() as connection:
        now, kept = clock(connection), timedelta(days=keep_days)
        quiet_since = now - max(kept, _ABANDONED_AFTER)
        dialled = exists().where(_of_run(runs.c.id), attempts.c.lease_until > quiet_since)
        abandoned = runs.c.local & (runs.c.created_at < quiet_since) & ~dialled
        old = (RUN_HAS_ENDED & (runs.c.finished_at < now - kept)) | (~RUN_HAS_ENDED & abandoned)
        query = select(runs.c.id).where(runs.c.words_removed_at.is_(None), old)
        return list(connection.scalars(query.order_by(runs.c.number)))


def with_replays(db: Database, run_id: str) -> list[str]:
    """The run, and the replays and searches that set out from it, as they hold the same words."""
    with db.read() as connection:
        no_tests = select(runs.c.id).where(runs.c.total == 0)
        replayed = select(calls.c.run_id, calls.c.replay_of).where(calls.c.run_id.in_(no_tests))
        replays = connection.execute(replayed.where(calls.c.purpose == "replay").distinct()).all()
        searches = connection.execute(select(*tables.searches.c["run_id", "source_id"])).all()
    found = [run_id]
    for each in found:
        found += [id_ for id_, call_id in replays if (call_id or "").partition("-")[0] == each]
        found += [id_ for id_, source_id in searches if source_id == each]
    return found


def is_going(db: Database, run_id: str) -> bool:
    with db.read() as connection:
        return bool(connection.scalar(select(runs.c.status.in_(ACTIVE)).where(runs.c.id == run_id)))


def is_dialling(db: Database) -> bool:
    """Whether any call at all is on the line."""
    with db.read() as connection:
        live = attempts.c.status == AttemptStatus.LIVE, attempts.c.lease_until > clock(connection)
        return bool(connection.scalar(select(exists().where(*live))))


def is_on_the_line(db: Database, run_ids: Collection[str]) -> bool:
    """Whether a worker may still save a recording. It holds a cancelled call until it has hung up."""
    with db.read() as connection:
        held = attempts.c.status.in_((AttemptStatus.LIVE, AttemptStatus.CANCELLED))
        leased = attempts.c.run_id.in_(run_ids), attempts.c.lease_until > clock(connection)
        return bool(connection.scalar(select(exists().where(held, *leased))))


def any_recording(db: Database, run_id: str) -> str | None:
    with db.read() as connection:
        key: str | None = connection.scalar(
            select(func.min(calls.c.recording)).where(calls.c.run_id == run_id)
        )
    return key


def sources_of(db: Database, run_ids: Collection[str]) -> Sources:
    with db.read() as connection:
        return _sources(connection, select(runs.c.id).where(runs.c.id.in_(run_ids)))


def sources_in_use(db: Database, *, but_by: Collection[str] = ()) -> Sources:
    """By the runs that keep their words, by schedules and by the library."""
    with db.read() as connection:
        kept = select(runs.c.id).where(runs.c.words_removed_at.is_(None), runs.c.id.not_in(but_by))
        found = _sources(connection, kept)
        for column in (tables.schedules.c.matrix, tables.library_entries.c.body):
            found.uploads.update(*map(digests_in, connection.scalars(select(cast(column, Text)))))
    return found


def _sources(connection: Connection, run_ids: Select[str]) -> Sources:
    found, bodies = Sources(set(), set()), select(spec_parts.c.body).distinct()
    matrices = select(cast(runs.c.matrix, Text)).where(runs.c.id.in_(run_ids))
    referring = bodies.where(spec_parts.c.run_id.in_(run_ids), spec_parts.c.body.contains("#"))
    for query in (matrices, referring):
        found.uploads.update(*map(digests_in, connection.scalars(query)))
    spoken = select(calls.c.run_id, calls.c.script_part).where(calls.c.kind == CallKind.AUDIO)
    used = spoken.where(calls.c.run_id.in_(run_ids)).distinct().subquery()
    same = (spec_parts.c.run_id == used.c.run_id) & (spec_parts.c.number == used.c.script_part)
    for body in connection.scalars(bodies.join_from(used, spec_parts, same)):
        found.texts.update(_texts(json.loads(body)))
    return found


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)


def forget_audio(db: Database, run_id: str, *, blind_routes: Collection[str] = ()) -> None:
    """Outcomes, measures and factors stay. Every reason goes, since any may quote what was said."""
    # No worker writes to a run that has ended, so its agent's lock is left to the runs that are live.
    with db.write() as connection:
        now, this = clock(connection), runs.c.id == run_id
        first = update(runs).where(this, runs.c.words_removed_at.is_(None))
        removed = {"words_removed_at": now, "audio_removed_at": func.coalesce(runs.c.audio_removed_at, now)}
        matrix = connection.scalar(first.values(removed).returning(runs.c.matrix))
        if matrix is None:
            return
        connection.execute(update(runs).where(this).values(matrix=_wordless_matrix(matrix), unfinished=0))
        connection.execute(update(runs).where(this).values(blind_routes=list(blind_routes)))
        _forget_evidence(connection, run_id)
        _forget_scripts(connection, run_id)
        _forget_turns(connection, run_id)
        forget_words(connection, run_id)
        for table in reversed(tables.schema.sorted_tables):
            if (rows := _rows_of(table, run_id)) is None:
                continue
            if "recording" in table.c:
                connection.execute(update(table).where(rows).values(recording=None))
            for reason in (each for each in table.c if isinstance(each.type, Reason)):
                connection.execute(update(table).where(rows, reason.is_not(None)).values({reason: REMOVED}))


def delete_run(db: Database, run_id: str) -> None:
    """Other runs keep its id as their `baseline_id`, so that their gates can say what is missing."""
    with lock_runs(db, [run_id]) as locked:
        connection = locked.connection
        _forget_evidence(connection, run_id)
        for table in reversed(tables.schema.sorted_tables):
            if (rows := _rows_of(table, run_id)) is not None:
                connection.execute(delete(table).where(rows))
        last = update(tables.schedules).where(tables.schedules.c.last_run_id == run_id)
        connection.execute(last.values(last_run_id=None))
        connection.execute(delete(runs).where(runs.c.id == run_id))


def _of_run(run_id: ColumnElement[str] | str) -> ColumnElement[bool]:
    # Attempts are indexed by status first.
    return attempts.c.status.in_(list(AttemptStatus)) & (attempts.c.run_id == run_id)


def _rows_of(table: Table, run_id: str) -> ColumnElement[bool] | None:
    """Found by the table's columns, so that one which is added later is not missed."""
    attempt_ids = select(attempts.c.id).where(_of_run(run_id))
    if table is attempts:
        return _of_run(run_id)
    if "run_id" in table.c:
        return table.c.run_id == run_id
    if "attempt_id" in table.c:
        return table.c.attempt_id.in_(attempt_ids)
    if "scoring_id" in table.c:
        return table.c.scoring_id.in_(select(scorings.c.id).where(scorings.c.attempt_id.in_(attempt_ids)))
    return None


def _forget_evidence(connection: Connection, run_id: str) -> None:
    note_erasure(connection)
    forget_traces(connection, run_id)
    # A comparison quotes the lines in which the two sides' scenarios differ.
    compared = (runs.c.id == run_id) | (runs.c.baseline_id == run_id)
    connection.execute(update(runs).where(compared).values(comparison=None))
    connection.execute(delete(tables.recognised_words).where(tables.recognised_words.c.run_id == run_id))
    run = connection.execute(select(runs.c.created_at, runs.c.finished_at).where(runs.c.id == run_id)).first()
    if run:
        forget_orphans_between(
            connection, run.created_at, (run.finished_at or clock(connection)) + _LAST_EXPORT
        )


def _forget_scripts(connection: Connection, run_id: str) -> None:
    used = connection.scalars(select(calls.c.script_part).where(calls.c.run_id == run_id).distinct()).all()
    scripts = {
        number: _wordless_script(body) for number, body in read_parts(connection, run_id, used).items()
    }
    if not scripts:
        return
    part = update(spec_parts).where(spec_parts.c.run_id == run_id, spec_parts.c.number == bindparam("part"))
    connection.execute(part, [{"part": n, "body": json.dumps(script)} for n, script in scripts.items()])
    # A case with no name went by its transcript.
    in_text = select(calls.c.id, calls.c.script_part).where(
        calls.c.run_id == run_id, calls.c.kind == CallKind.TEXT
    )
    names = [{"call": id_, "case_name": scripts[n]["case"]["name"]} for id_, n in connection.execute(in_text)]
    if names:
        connection.execute(update(calls).where(calls.c.id == bindparam("call")), names)


def _forget_turns(connection: Connection, run_id: str) -> None:
    """Their times stay, as a later run's replies are held against them."""
    turns = tables.text_turns
    of_run = update(turns).where(turns.c.attempt_id.in_(select(attempts.c.id).where(_of_run(run_id))))
    connection.execute(of_run.values(text=REMOVED, tool_calls="[]"))
    connection.execute(of_run.where(turns.c.reply.is_not(None)).values(reply=REMOVED))


def lasting_name(case: dict[str, Any]) -> str:
    """The same before and after the case's words are removed."""
    return case.get("name") or f"case {sha256_of(case['transcript'].encode())[:8]}"


def _wordless_script(script: dict[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in script.items() if name in _WORDLESS}
    if "case" not in script:
        return kept | {"steps": [], "ask_for_long_answer": REMOVED}
    case = script["case"]
    opening = REMOVED if script["opening"] == case["transcript"] else f"{REMOVED}, changed"
    return kept | {"case": {"name": lasting_name(case), "transcript": REMOVED}, "opening": opening}


def _wordless_matrix(matrix: dict[str, Any]) -> dict[str, Any]:
    """Its axes alone are read again, and the scenarios and personas are named in each call."""
    axes = matrix.get("matrix", {})
    return {"matrix": {name: axes[name] for name in axes if name not in ("scenario", "persona", "exclude")}}
