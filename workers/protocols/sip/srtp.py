"""One call's SRTP (RFC 3711), with its keys in the SDP (RFC 4568). libsrtp does the cryptography."""

import re
import secrets
from base64 import b64decode, b64encode

from pylibsrtp import Error, Policy, Session

from workers.protocols.sip.sdp import Media

_SUITE, _KEY_BYTES = "AES_CM_128_HMAC_SHA1_80", 30
# The key may have a lifetime. An index of keys, or a parameter that weakens the suite, is not taken.
_CRYPTO = re.compile(
    rf"([0-9]{{1,9}})\s+{_SUITE}\s+inline:([A-Za-z0-9+/]{{40}})(?:\|(?:2\^)?[0-9]+)?(?:\s+WSH=[0-9]+)?",
    re.ASCII | re.IGNORECASE,
)


class Srtp:
    def __init__(self) -> None:
        self.failures = 0
        """Packets in a row that the agent's key does not fit."""
        self._key, self._tag = secrets.token_bytes(_KEY_BYTES), "1"
        self._outbound = Session(Policy(key=self._key, ssrc_type=Policy.SSRC_ANY_OUTBOUND))
        self._their_key = b""
        self._inbound: Session | None = None

    @property
    def attribute(self) -> tuple[str, str]:
        return "crypto", f"{self._tag} {_SUITE} inline:{b64encode(self._key).decode()}"

    def agree(self, theirs: Media) -> None:
        """Raises ValueError, having changed nothing. No message quotes a key."""
        if theirs.proto.upper() != "RTP/SAVP":
            raise ValueError(f"it wants {theirs.proto[:30]}, and options.srtp asks for RTP/SAVP")
        lines = (_CRYPTO.fullmatch(value) for name, value in theirs.attributes if name == "crypto")
        if not (found := next(filter(None, lines), None)):
            raise ValueError(f"it has no valid SRTP key for {_SUITE}")
        self._tag, key = found[1], b64decode(found[2])
        if key != self._their_key:  # A new session would lose count of the sequence's wraps.
            self._their_key = key
            self._inbound = Session(Policy(key=key, ssrc_type=Policy.SSRC_ANY_INBOUND))

    def protect(self, packet: bytes) -> bytes:
        return self._outbound.protect(packet)

    def unprotect(self, packet: bytes) -> bytes | None:
        """None for one that is repeated, or that the key does not fit."""
        try:
            plain = self._inbound.unprotect(packet) if self._inbound else None
        except (Error, ValueError) as error:
            self.failures += "replay" not in str(error)
            return None
        self.failures = 0
        return plain
