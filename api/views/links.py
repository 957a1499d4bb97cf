"""Every address in a template comes from here, so that one template suits the server and the report."""

import base64
import hashlib
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from urllib.parse import quote, urlencode

from markupsafe import Markup

STATIC = Path(__file__).parent / "static"
Query = Mapping[str, object] | Iterable[tuple[str, object]]

# Charts are inline SVG, whose shapes carry style attributes.
_POLICY = "default-src 'none'; base-uri 'none'; style-src-attr 'unsafe-inline'"
SERVED_POLICY = (
    f"{_POLICY}; script-src 'self'; style-src 'self'; img-src 'self' data:; media-src 'self' blob:; "
    "connect-src 'self'; form-action 'self'; frame-ancestors 'none'"
)


def url(*segments: str, query: Query = ()) -> str:
    """A path on this server. A query value of None is left out, and a list is repeated."""
    pairs = query.items() if isinstance(query, Mapping) else query
    encoded = urlencode([pair for pair in pairs if pair[1] is not None], doseq=True)
    return "/" + "/".join(quote(segment, safe="") for segment in segments) + (encoded and f"?{encoded}")


class Links:
    """As served. In a report any address may be None, which the `link` macro shows as plain text."""

    served = True

    def path(self, *segments: str, query: Query = ()) -> str | None:
        return url(*segments, query=query)

    def run(self, run_id: str, query: Query = (), anchor: str = "") -> str | None:
        return url("runs", run_id, query=query) + _fragment(anchor)

    def call(self, call_id: str, anchor: str = "") -> str | None:
        return url("calls", call_id) + _fragment(anchor)

    def history(self, agent: str) -> str | None:
        return self.path("history", query={"agent": agent})

    def assets(self, *names: str) -> Markup:
        """The tags that bring in these files of static/."""
        tags = {
            ".css": Markup('<link rel="stylesheet" href="{}">'),
            ".js": Markup('<script type="module" src="{}"></script>'),
        }
        return Markup("\n").join(
            tags[Path(name).suffix].format(url("static", name, query={"v": _digest(name)[:8]}))
            for name in names
        )


class ReportLinks(Links):
    """Within one file, which holds a run and the calls in `call_ids`."""

    served = False

    def __init__(self, run_id: str, call_ids: Iterable[str] = ()) -> None:
        self._run_id, self._call_ids = run_id, set(call_ids)

    def path(self, *segments: str, query: Query = ()) -> None:
        return None

    def run(self, run_id: str, query: Query = (), anchor: str = "") -> str | None:
        return _fragment(anchor or "main") if run_id == self._run_id and not query else None

    def call(self, call_id: str, anchor: str = "") -> str | None:
        return _fragment(f"call-{call_id}") if call_id in self._call_ids else None

    def assets(self, *names: str) -> Markup:
        """The files themselves, after a policy that admits them and nothing else. Call it once."""
        tags = {".css": Markup("<style>{}</style>"), ".js": Markup('<script type="module">{}</script>')}
        scripts, styles = (
            " ".join(f"'sha256-{_digest(name)}'" for name in names if name.endswith(suffix)) or "'none'"
            for suffix in (".js", ".css")
        )
        policy = (
            f"{_POLICY}; script-src {scripts}; style-src {styles}; img-src data:; media-src data: blob:; "
            "connect-src data:; form-action 'none'"
        )
        meta = Markup('<meta http-equiv="Content-Security-Policy" content="{}">').format(policy)
        return Markup("\n").join([meta, *(tags[Path(n).suffix].format(Markup(_text(n))) for n in names)])


def _fragment(anchor: str) -> str:
    return anchor and f"#{quote(anchor, safe='=&')}"


@cache
def _text(name: str) -> str:
    return (STATIC / name).read_text(encoding="utf-8")


def _digest(name: str) -> str:
    return base64.b64encode(hashlib.sha256(_text(name).encode()).digest()).decode()
