"""Tells a run's webhook that the run has ended, in a message signed by the Standard Webhooks scheme."""

import asyncio
import base64
import hmac
import logging
import os
import re
import ssl
import threading
import time

import httpx
import orjson

from orchestrator.analysis.gate.rules import judge_run
from orchestrator.errors import InputError, Problem
from orchestrator.service.hosts import require_allowed
from orchestrator.store.calls.runs import get_run, progress
from orchestrator.store.service.webhooks import Claim, claim_webhooks, mark_delivered, mark_failed
from workers.context import JobContext
from workers.secrets import read_secrets

# Signs a message by the Standard Webhooks scheme.

_WHSEC = re.compile(r"whsec_((?:[A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2,4})={0,2}")


def signed_headers(secret: str, message_id: str, unix_s: int, body: bytes) -> dict[str, str]:
    digest = hmac.digest(_key(secret), f"{message_id}.{unix_s}.".encode() + body, "sha256")
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(unix_s),
        "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
    }


def _key(secret: str) -> bytes:
    """A secret in the scheme's own form is decoded, as its libraries do. Any other is its own bytes."""
    if encoded := _WHSEC.fullmatch(secret):
        return base64.b64decode(encoded[1] + "=" * (-len(encoded[1]) % 4))
    return os.fsencode(secret)


# Tells a run's webhook that the run has ended.

TIMEOUT_S = 10
MAX_AT_ONCE = 32

_FIELD = "webhook.url"
_log = logging.getLogger(__name__)


class Sender:
    """Each try has a thread, so that a slow receiver holds up no other."""

    def __init__(self, context: JobContext) -> None:
        self._context = context
        self._tries: list[threading.Thread] = []

    def send_owed(self) -> None:
        self._tries = [thread for thread in self._tries if thread.is_alive()]
        for claim in claim_webhooks(self._context.db, MAX_AT_ONCE - len(self._tries)):
            thread = threading.Thread(target=self._try, args=(claim,), name="webhook", daemon=True)
            thread.start()
            self._tries.append(thread)

    def wait(self, timeout_s: float) -> None:
        deadline_s = time.monotonic() + timeout_s
        for thread in self._tries:
            thread.join(deadline_s - time.monotonic())

    def _try(self, claim: Claim) -> None:
        try:
            try:
                _send(self._context, claim)
            except InputError as error:
                _log.warning("try %d of the webhook of run %s failed: %s", claim.tries, claim.run_id, error)
                mark_failed(self._context.db, claim, str(error))
            else:
                mark_delivered(self._context.db, claim)
        except Exception:
            _log.exception("the webhook of run %s is owed again when its claim ends", claim.run_id)


def _send(context: JobContext, claim: Claim) -> None:
    # The operator may have narrowed the hosts since the run was accepted.
    require_allowed(claim.url, [claim.secret_name], context.settings, field=_FIELD)
    secret = read_secrets([claim.secret_name])[claim.secret_name]
    body = orjson.dumps(_message(context, claim.run_id))
    headers = signed_headers(secret, f"msg_{claim.run_id}", int(time.time()), body)
    asyncio.run(_post(claim.url, body, headers | {"Content-Type": "application/json"}))


def _message(context: JobContext, run_id: str) -> dict[str, object]:
    run, gate, counts = (
        get_run(context.db, run_id),
        judge_run(context.db, run_id),
        progress(context.db, run_id),
    )
    public_url = context.settings.public_url
    return {
        "type": "run.ended",
        "run": {
            "id": run.id,
            "name": run.name,
            "agent": run.agent,
            "labels": run.labels,
            "status": run.status,
            "gate": {"status": gate.status, "reasons": gate.reasons},
            "counts": {"total": counts.total} | {outcome.value: n for outcome, n in counts.outcomes.items()},
            "url": f"{public_url.rstrip('/')}/v1/runs/{run.id}" if public_url else None,
        },
    }


async def _post(url: str, body: bytes, headers: dict[str, str]) -> None:
    """Only the answer's status is read, so nothing else that the receiver says can reach a row or a log."""
    # Nothing but the checked host is connected to, so no proxy. The system's roots admit a private CA.
    client = httpx.AsyncClient(verify=ssl.create_default_context(), trust_env=False, timeout=None)
    try:
        async with (
            asyncio.timeout(TIMEOUT_S),
            client,
            client.stream("POST", url, content=body, headers=headers, follow_redirects=False) as response,
        ):
            status = response.status_code
    except TimeoutError:
        raise _failure(f"no answer came within {TIMEOUT_S:g} s", "answer first, and work after") from None
    except httpx.ConnectError as error:
        raise _failure(f"cannot connect: {error}", "check that the receiver is up") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise _failure(f"the request failed ({type(error).__name__})", "check that it serves HTTP") from None
    if not 200 <= status < 300:
        fix = "give the final URL, since redirects are not followed" if 300 <= status < 400 else "answer 2xx"
        raise _failure(f"the receiver answered HTTP {status}", fix)


def _failure(cause: str, fix: str) -> InputError:
    return InputError(Problem(_FIELD, cause, fix))
