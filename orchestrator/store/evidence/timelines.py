"""What was heard: each scoring's timeline, each route's profile and the words that were recognised."""

import json
from contextlib import suppress
from dataclasses import asdict, replace
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import Connection, bindparam, delete, insert, select, update
from sqlalchemy.exc import IntegrityError

from orchestrator.store.db.database import Database
from orchestrator.store.schema.tables import (
    AttemptStatus,
    attempts,
    calls,
    profiles,
    recognised_words,
    scorings,
)
from scenarios.timeline.profile import Profile
from scenarios.timeline.stored import Account

_Heard = TypeVar("_Heard", Account, Profile)
_ACCOUNT, _PROFILE = TypeAdapter(Account), TypeAdapter(Profile)
_PROFILES = select(profiles.c.route, profiles.c.body).where(profiles.c.run_id == bindparam("run_id"))


def as_json(heard: Account | Profile) -> str:
    # What json cannot write is one of numpy's scalars.
    return json.dumps(asdict(heard), ensure_ascii=False, separators=(",", ":"), default=lambda n: n.item())


def read_timeline(connection: Connection, call_id: str) -> Account | None:
    """Of the scoring that counts. Release 0.1.0 stored none."""
    query = select(scorings.c.timeline).join_from(calls, scorings, scorings.c.id == calls.c.scoring_id)
    body = connection.scalar(query.where(calls.c.id == call_id))
    return _parsed(_ACCOUNT, body) if body else None


def read_profiles(connection: Connection, run_id: str) -> dict[str, Profile]:
    """By route. One whose control calls all ended in error has none."""
    rows = sorted(connection.execute(_PROFILES, {"run_id": run_id}))
    return {route: profile for route, body in rows if (profile := _parsed(_PROFILE, body))}


def put_profile(connection: Connection, run_id: str, route: str, profile: Profile | None) -> None:
    connection.execute(delete(profiles).where(profiles.c.run_id == run_id, profiles.c.route == route))
    if profile:
        connection.execute(insert(profiles).values(run_id=run_id, route=route, body=as_json(profile)))


def forget_words(connection: Connection, run_id: str) -> None:
    """Timelines go whole, as traces do. A profile keeps its measures."""
    # Attempts are indexed by status first.
    of_run = attempts.c.status.in_(list(AttemptStatus)) & (attempts.c.run_id == run_id)
    scored = scorings.c.attempt_id.in_(select(attempts.c.id).where(of_run))
    connection.execute(update(scorings).where(scored).values(timeline=None))
    known = read_profiles(connection, run_id)
    connection.execute(delete(profiles).where(profiles.c.run_id == run_id))
    for route, profile in known.items():
        put_profile(connection, run_id, route, replace(profile, idle_words=(), question=None))


def _parsed(kind: TypeAdapter[_Heard], body: str) -> _Heard | None:
    """None if other rules wrote it in terms that these do not have."""
    try:
        return kind.validate_python(json.loads(body))
    except ValidationError:
        return None


def recognised(db: Database, run_id: str, digest: str) -> str | None:
    """The words of the audio with this digest, if a call of the run has needed them before."""
    with db.read() as connection:
        same = recognised_words.c.run_id == run_id, recognised_words.c.digest == digest
        text: str | None = connection.scalar(select(recognised_words.c.text).where(*same))
    return text


def keep_recognised(db: Database, run_id: str, digest: str, text: str) -> None:
    # Another worker was first, or the run has been deleted.
    with suppress(IntegrityError), db.write() as connection:
        connection.execute(insert(recognised_words).values(run_id=run_id, digest=digest, text=text))
