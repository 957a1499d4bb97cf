"""Digest authentication (RFC 3261, section 22, and RFC 8760)."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass

from workers.protocols.sip.messages import split_items

_HASHES = {"MD5": "md5", "SHA-256": "sha256"}


@dataclass
class Challenge:
    fields: dict[str, str]
    uses: int = 0

    @property
    def is_stale(self) -> bool:
        """Whether the password was right, and only the nonce too old."""
        return self.fields.get("stale", "").lower() == "true"

    def answer(self, username: str, password: str, method: str, uri: str, cnonce: str) -> str:
        realm, nonce = self.fields["realm"], self.fields["nonce"]
        algorithm = self.fields.get("algorithm", "MD5")

        def digest(*parts: str) -> str:
            text = ":".join(parts).encode(errors="surrogateescape")
            return hashlib.new(_HASHES[algorithm.upper()], text).hexdigest()

        self.uses += 1
        count, has_qop = f"{self.uses:08x}", "qop" in self.fields
        middle = (nonce, count, cnonce, "auth") if has_qop else (nonce,)
        response = digest(digest(username, realm, password), *middle, digest(method, uri))
        quoted = {"username": username, "realm": realm, "nonce": nonce, "uri": uri, "response": response}
        quoted |= {"opaque": self.fields["opaque"]} if "opaque" in self.fields else {}
        parts = [*(f"{name}={_quote(value)}" for name, value in quoted.items()), f"algorithm={algorithm}"]
        if has_qop:
            parts += "qop=auth", f"nc={count}", f"cnonce={_quote(cnonce)}"
        return "Digest " + ", ".join(parts)


def read_challenges(rows: Iterable[str]) -> dict[str, Challenge]:
    """For each realm, the first that can be answered, since a server lists the one it prefers first."""
    challenges: dict[str, Challenge] = {}
    for row in rows:
        scheme, _, rest = row.replace("\t", " ").partition(" ")
        pairs = (item.partition("=") for item in split_items(rest))
        fields = {name.strip().lower(): _unquote(value.strip()) for name, _, value in pairs}
        if (
            scheme.lower() == "digest"
            and fields.keys() >= {"realm", "nonce"}
            and fields.get("algorithm", "MD5").upper() in _HASHES
            and "auth" in fields.get("qop", "auth").lower().replace(" ", "").split(",")
        ):
            challenges.setdefault(fields["realm"], Challenge(fields))
    return challenges


def _quote(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'


def _unquote(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:].removesuffix('"')) if text.startswith('"') else text
