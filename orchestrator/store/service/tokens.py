"""API tokens. Only their hashes are stored."""

import re
import secrets
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from sqlalchemy import delete, insert, select
from sqlalchemy.exc import IntegrityError

from orchestrator.plan.inputs.blobs import sha256_of
from orchestrator.problems import refusal, shown
from orchestrator.store.db.database import Database, clock
from orchestrator.store.schema.tables import tokens

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}")


class Scope(StrEnum):
    READ = "read"
    WRITE = "write"


@dataclass(frozen=True)
class Token:
    name: str
    scope: Scope
    created_at: datetime


def create_token(db: Database, name: str, scope: Scope) -> str:
    """The secret, which cannot be had again."""
    if not _NAME.fullmatch(name):
        fix = "use up to 64 letters, digits and _.@-, starting with a letter or digit"
        raise refusal("name", f"{shown(name)} cannot name a token", fix)
    secret = f"talkover_{secrets.token_hex(32)}"
    try:
        with db.write() as connection:
            row = {"name": name, "hash": _hash(secret), "scope": scope, "created_at": clock(connection)}
            connection.execute(insert(tokens).values(row))
    except IntegrityError:
        fix = "choose another name, or revoke that one first"
        raise refusal("name", f"there is already a token {shown(name)}", fix) from None
    return secret


def list_tokens(db: Database) -> list[Token]:
    with db.read() as connection:
        rows = connection.execute(select(*tokens.c["name", "scope", "created_at"])).all()
    return [Token(name, Scope(scope), created_at) for name, scope, created_at in sorted(rows)]


def revoke_token(db: Database, name: str) -> None:
    with db.write() as connection:
        if not connection.execute(delete(tokens).where(tokens.c.name == name)).rowcount:
            raise refusal("name", f"there is no token {shown(name)}", "see `talkover token list`")


def any_token(db: Database) -> bool:
    with db.read() as connection:
        return connection.scalar(select(tokens.c.name).limit(1)) is not None


def scope_of(db: Database, secret: str) -> Scope | None:
    with db.read() as connection:
        scope = connection.scalar(select(tokens.c.scope).where(tokens.c.hash == _hash(secret)))
    return Scope(scope) if scope else None


def _hash(secret: str) -> str:
    # 256 random bits cannot be guessed, so a slow hash would only slow every request.
    return sha256_of(secret.encode())
