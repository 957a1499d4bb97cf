"""Where agents post their traces."""

from orchestrator.plan.addresses import check_url
from orchestrator.problems import refusal
from orchestrator.settings import Settings

TRACE_PATH = "/v1/traces/{token}"
SPANS_PATH = "/v1/traces"
# With the path and a token, this is within the room that planning leaves for `{trace_url}`.
_MAX_BASE_CHARS = 140


def service_base(settings: Settings, field: str = "{trace_url}") -> str:
    """Raises InputError if the service does not know where agents reach it."""
    if settings.trace_base_url:
        return check_base(settings.trace_base_url, "TALKOVER_TRACE_BASE_URL")
    if settings.public_url:
        return check_base(settings.public_url, "TALKOVER_PUBLIC_URL")
    cause = "{trace_url} cannot be filled, as the service does not know the URL at which agents reach it"
    raise refusal(
        field, cause, "set TALKOVER_PUBLIC_URL for the server and every worker, or remove {trace_url}"
    )


def check_base(url: str, variable: str) -> str:
    check_url(url, ("http", "https"), variable, example="https://talkover.example")
    if len(url) > _MAX_BASE_CHARS or "?" in url:
        fix = f"give at most {_MAX_BASE_CHARS} characters, with no query"
        raise refusal(variable, "a trace URL cannot start with it", fix)
    return url.rstrip("/")


def trace_url(base: str, token: str) -> str:
    return base + TRACE_PATH.format(token=token)
