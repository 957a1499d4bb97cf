"""Who may do what. With no token anywhere, that is whoever is on this machine, but no page they visit."""

import hmac
import re
from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from api.rest.deps import Refused
from orchestrator.errors import InputError, Problem
from orchestrator.store.database import Database
from orchestrator.store.tokens import Scope, any_token, scope_of

CREATE_A_TOKEN = "run `talkover token create NAME --scope write`, or set TALKOVER_TOKEN on the server"
_MIN_TOKEN_CHARS = 16
_LOOPBACK_HOST = re.compile(r"(localhost|127(\.[0-9]{1,3}){3}|\[::1\])(:[0-9]+)?", re.IGNORECASE)
_BEARER = HTTPBearer(scheme_name="token", description="From `talkover token create`.", auto_error=False)

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)]


class _Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TALKOVER_")

    token: SecretStr = SecretStr("")


def server_token() -> str:
    """Empty if none is set."""
    token = _Settings().token.get_secret_value().strip()
    if token and not (len(token) >= _MIN_TOKEN_CHARS and token.isascii() and token.isprintable()):
        cause = f"it must be at least {_MIN_TOKEN_CHARS} printable ASCII characters"
        raise InputError(Problem("TALKOVER_TOKEN", cause, "make one with `openssl rand -hex 24`"))
    return token


@dataclass(frozen=True)
class Access:
    db: Database
    exposed: bool
    """Whether the server listens beyond loopback."""
    own_token: SecretStr

    def is_open(self) -> bool:
        return not (self.exposed or self.own_token or any_token(self.db))

    def scope_of(self, secret: str) -> Scope | None:
        own = self.own_token.get_secret_value()
        if own and hmac.compare_digest(secret.encode(), own.encode()):
            return Scope.WRITE
        return scope_of(self.db, secret)


def require_access(request: Request, bearer: Bearer) -> None:
    access: Access = request.app.state.access
    scope = access.scope_of(bearer.credentials) if bearer else None
    if scope is None and access.is_open():
        _require_this_machine(request)
    elif scope is None:
        cause = "this token is unknown or revoked" if bearer else "this server needs a token"
        fix = (
            "send `Authorization: Bearer TOKEN`, which the command line takes from TALKOVER_TOKEN; "
            "`talkover token create` on the server makes one"
        )
        raise Refused(HTTPStatus.UNAUTHORIZED, Problem("Authorization", cause, fix))
    elif scope is Scope.READ and request.method != "GET":
        fix = "use one made with --scope write"
        raise Refused(HTTPStatus.FORBIDDEN, Problem("Authorization", "this token may only read", fix))


def require_no_token(request: Request) -> None:
    """For a route that anyone may call who may reach the server at all."""
    if request.app.state.access.is_open():
        _require_this_machine(request)


def _require_this_machine(request: Request) -> None:
    headers = request.headers
    host, other_site = headers.get("host", ""), "another site's page made this request"
    faults = (
        # A page whose own name has been pointed at 127.0.0.1 passes the next two.
        ("Host", not _LOOPBACK_HOST.fullmatch(host), "it is not localhost or a loopback address"),
        ("Origin", headers.get("origin", f"http://{host}") != f"http://{host}", other_site),
        ("Sec-Fetch-Site", headers.get("sec-fetch-site", "none") not in ("none", "same-origin"), other_site),
        *(
            (name, name in headers, "a proxy passed this request on")
            for name in ("Forwarded", "X-Forwarded-For")
        ),
    )
    for header, is_wrong, cause in faults:
        if is_wrong:
            fix = f"call it directly on 127.0.0.1, or {CREATE_A_TOKEN}"
            raise Refused(HTTPStatus.FORBIDDEN, Problem(header, f"{cause}, and the server has no token", fix))
