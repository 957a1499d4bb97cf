"""Signs a message by the Standard Webhooks scheme."""

import base64
import hmac
import os
import re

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
