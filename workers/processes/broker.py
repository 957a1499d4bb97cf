"""The broker's URL, and what talkover keeps in Redis beside Celery's messages."""

import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import urlsplit

from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from orchestrator.errors import InputError, Problem
from orchestrator.settings import Settings
from workers.processes.queues import Queue

# Keeps our queues apart from those of another Celery application on the same Redis.
PREFIX = "talkover:"
TIMEOUT_S = 2
ALIVE_FOR_S = 10
# Celery takes both spellings, and the Redis client only the short one.
_CELERYS_SPELLING = re.compile(r"([?&]ssl_cert_reqs=)CERT_(REQUIRED|OPTIONAL|NONE)\b")
_FORM = "write redis://HOST:PORT/NUMBER, or rediss:// for TLS"


def broker_url(settings: Settings) -> str:
    # No message here quotes the text, which may hold a password.
    if settings.broker_url is None:
        raise _error("it is not set", f"{_FORM}. With no broker, talkover serve has its own workers")
    with suppress(ValueError):
        url = urlsplit(settings.broker_url)
        has_server = url.scheme in ("redis", "rediss") and url.hostname and url.port != 0
        if has_server and re.fullmatch("/?[0-9]*", url.path):
            return _CELERYS_SPELLING.sub(lambda found: found[1] + found[2].lower(), settings.broker_url)
    raise _error("it is not a Redis URL", _FORM)


def connect(settings: Settings) -> Redis:
    """Connects when first used, and again after an outage."""
    timeouts = {"socket_timeout": TIMEOUT_S, "socket_connect_timeout": TIMEOUT_S}
    try:
        redis = Redis.from_url(broker_url(settings), retry=Retry(NoBackoff(), 1), **timeouts)
        redis.connection_pool.connection_class(**redis.connection_pool.connection_kwargs)
    except (TypeError, ValueError):
        raise _error("Redis does not know an option after its ?", _FORM) from None
    return redis


def require_broker(redis: Redis) -> None:
    try:
        redis.ping()
    except RedisError as error:
        fix = "check that Redis is running, and the URL's host, port and password"
        raise _error(f"cannot reach Redis: {str(error).rstrip('.')}", fix) from None


def say_alive(redis: Redis, queue: Queue) -> None:
    redis.set(_alive_key(queue), 1, ex=ALIVE_FOR_S)


def silent_queues(redis: Redis, queues: Iterable[Queue]) -> list[Queue]:
    """Those for which no process on this host has lately said that it is alive."""
    return [queue for queue in queues if not redis.exists(_alive_key(queue))]


def _alive_key(queue: Queue) -> str:
    return f"{PREFIX}alive:{socket.gethostname()}:{queue}"


def _error(cause: str, fix: str) -> InputError:
    return InputError(Problem("TALKOVER_BROKER_URL", cause, fix))
