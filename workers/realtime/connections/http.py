"""The HTTP request that comes before a call's stream."""

import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus

import aiohttp
from yarl import URL

from workers.realtime.connections.base import NOT_READY, Unreachable, explain, not_ready, rate_limit


class NoWholeAnswer(Exception):
    """Names the library's error."""


@dataclass(frozen=True)
class Answer:
    status: int
    body: bytes | None
    """None if it is too long."""

    @property
    def is_ok(self) -> bool:
        return HTTPStatus.OK <= self.status < HTTPStatus.MULTIPLE_CHOICES


async def request(
    url: str,
    headers: Mapping[str, str],
    data: Mapping[str, str] | bytes | None,
    tls: ssl.SSLContext,
    *,
    timeout_s: float,
    max_bytes: int,
) -> Answer:
    """With data it is a POST. Raises Unreachable, NoWholeAnswer, or Declined for a server that is full."""
    client = aiohttp.ClientSession(
        timeout=aiohttp.ClientTimeout(timeout_s),
        auto_decompress=False,
        skip_auto_headers=["Accept-Encoding"],
    )
    try:
        # Sent just as it was signed. A redirect would take the headers, and their secrets, elsewhere.
        method, target = "GET" if data is None else "POST", URL(url, encoded=url.isascii())
        async with client.request(
            method, target, data=data, headers=headers, ssl=tls, allow_redirects=False
        ) as response:
            return await _read(response, max_bytes)
    except aiohttp.ClientConnectorCertificateError as error:
        cause: Exception = error.certificate_error
    except aiohttp.ClientConnectorError as error:
        cause = error.os_error
    except (aiohttp.ClientError, OSError, ValueError) as error:
        cause = error
    finally:
        await client.close()
    if isinstance(cause, OSError):
        raise Unreachable(explain(cause, timeout_s=timeout_s, plain_scheme="http"))
    raise NoWholeAnswer(type(cause).__name__)


async def _read(response: aiohttp.ClientResponse, max_bytes: int) -> Answer:
    if response.status == HTTPStatus.TOO_MANY_REQUESTS:
        raise rate_limit(response.headers)
    if response.status in NOT_READY:
        raise not_ready(response.status, response.headers)
    body = bytearray()
    async for piece in response.content.iter_any():
        body += piece
        if len(body) > max_bytes:
            return Answer(response.status, None)
    return Answer(response.status, bytes(body))
