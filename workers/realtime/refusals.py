"""Says why a connection failed, and what to do about it."""

import os
import socket
import ssl
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from workers.realtime.connection import Declined

NOT_READY = (502, 503, 504)
"""What a platform answers for an agent that is full, or still starting."""
_USUAL_WAIT_S, _LONGEST_WAIT_S = 1.0, 86_400.0
_FOR_SILENCE = "check the host and port, and any firewall; if it is slow to start, raise limits.connect_s"


def explain(error: OSError, *, timeout_s: float, plain_scheme: str) -> str:
    match error:
        case TimeoutError():
            return f"no answer within {timeout_s:g} s. Fix: {_FOR_SILENCE}"
        case socket.gaierror():
            return "its host name is unknown. Fix: check the URL's spelling"
        case ssl.SSLCertVerificationError():
            return (
                f"its certificate is not trusted ({error.verify_message}). Fix: set SSL_CERT_FILE to its CA"
            )
        case ssl.SSLError():
            return f"TLS failed ({error.reason}). Fix: use {plain_scheme}:// if the agent does not speak TLS"
        case OSError(errno=int(number)):
            return f"{os.strerror(number).lower()}. Fix: start the agent, or correct the route's url"
    return f"the connection failed ({error}). Fix: start the agent, or correct the route's url"


def rate_limit(headers: Mapping[str, str]) -> Declined:
    """For an answer of HTTP 429."""
    reason = "the agent answered HTTP 429, too many requests. Fix: lower agent.max_concurrent_calls"
    wait_s = asked_wait_s(headers)
    return Declined(reason, _USUAL_WAIT_S if wait_s is None else min(max(wait_s, 0), _LONGEST_WAIT_S))


def not_ready(status: int, headers: Mapping[str, str]) -> Declined:
    fix = "check that it is running, and lower agent.max_concurrent_calls to what it can take"
    reason = f"the agent answered HTTP {status:d}, so it is full, starting or down. Fix: {fix}"
    return Declined(reason, min(max(asked_wait_s(headers) or 0, 0), _LONGEST_WAIT_S))


def asked_wait_s(headers: Mapping[str, str]) -> float | None:
    """From Retry-After, as seconds or as a date. A date with no zone is in GMT, as HTTP has it."""
    asked = headers.get("Retry-After", "")
    try:
        if asked.replace(".", "", 1).isdecimal():
            return float(asked)
        date = parsedate_to_datetime(asked)
        return (date.replace(tzinfo=date.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    except (ValueError, OverflowError):
        return None
