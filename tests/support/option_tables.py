"""Writes the options in docs/reference/protocols/: `uv run python -m tests.support.option_tables`."""

import json
import re
from collections import defaultdict
from typing import Literal, get_args, get_origin

from orchestrator.analysis.causes.wording import listed
from orchestrator.plan.protocols import PROTOCOLS
from orchestrator.plan.protocols.sip import SipOptions
from tests.support.manual import ROOT

FOLDER = ROOT / "docs" / "reference" / "protocols"
SHARED = {"carriers": ("twilio", "telnyx", "plivo", "exotel"), "hosted": ("elevenlabs", "vapi", "retell")}
PAGES = {page: SHARED.get(page.stem, (page.stem,)) for page in sorted(FOLDER.glob("*.md"))}
_TABLE = re.compile(r"(?<=<!-- tests.support.option_tables -->\n)(?:\|.*\n)*")
_LONGEST_DEFAULT_CHARS = 40


def _choices(annotation) -> list[str]:
    if get_origin(annotation) is Literal:
        return [f"`{each}`" for each in get_args(annotation)]
    return [choice for part in get_args(annotation) for choice in _choices(part)]


def _cells(name, field) -> tuple[str, str, str]:
    """The option, its default and its meaning."""
    if field.is_required():
        return f"`{name}`", "Required", field.description
    text = field.default if isinstance(field.default, str) else json.dumps(field.default)
    default = "" if field.default in (None, {}) or len(text) > _LONGEST_DEFAULT_CHARS else f"`{text}`"
    others = [each for each in _choices(field.annotation) if each != default]
    choices = f" It can {'also ' * bool(default)}be {listed(others, 'or')}." if others else ""
    return f"`{name}`", default, field.description + choices


def table(protocols) -> str:
    users = defaultdict(list)
    for protocol in protocols:
        for name, field in PROTOCOLS[protocol].options.model_fields.items():
            if protocol != "mrcp" or name not in SipOptions.model_fields:  # Its page refers to SIP's.
                users[_cells(name, field)].append(f"`{protocol}`")
    rows = [("Option", "For", "Default", "Meaning")]
    rows += [
        (name, "All" if len(names) == len(protocols) else ", ".join(names), *rest)
        for (name, *rest), names in users.items()
    ]
    head, *body = rows if len(protocols) > 1 else [(name, *rest) for name, _, *rest in rows]
    lines = [f"| {' | '.join(row)} |\n" for row in (head, *body)]
    return "".join([lines[0], "|---" * len(head) + "|\n", *lines[1:]])


def current(page) -> str:
    """The page with its table brought up to date."""
    before, after = _TABLE.split(page.read_text("utf-8"))
    return before + table(PAGES[page]) + after


if __name__ == "__main__":
    for each in PAGES:
        each.write_text(current(each), "utf-8")
