"""The Markdown summary, for a CI job's page or a pull request."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from sqlalchemy import Connection

from orchestrator.analysis.causes import Explanation, unexplained
from orchestrator.analysis.compare.comparison import compare
from orchestrator.analysis.compare.wording import latency_remarks
from orchestrator.analysis.estimates import Latency, Rate
from orchestrator.analysis.gate.baseline import sides_of
from orchestrator.analysis.gate.rules import judge
from orchestrator.analysis.report.page_urls import call_page, run_page
from orchestrator.analysis.summary.figures import Figures, PerturbationRow, summarise
from orchestrator.analysis.summary.neighbours import telling_calls
from orchestrator.analysis.summary.overview import read_explanation
from orchestrator.phrasing import exact_percent
from orchestrator.store.calls.runs import read_run
from orchestrator.store.db.database import Database

# A comment on a pull request holds 65,536 characters.
_LINES_PER_SECTION, _LINE_CHARS = 20, 700
# A word that could be markup, or that GitHub would turn into a link, a mention, an emoji or mathematics.
_ACTIVE = re.compile(r"[\\`*\[\]<>|~#@$&{}]|(?<![^\W_])_|_(?![^\W_])|:\S|\w\.[^\W\d]|(?i:gh-\d)")


def write_markdown(db: Database, run_id: str, stream: BinaryIO, *, public_url: str | None = None) -> None:
    with db.read() as connection:
        stream.write("\n\n".join(_blocks(connection, run_id, public_url)).encode() + b"\n")


def _blocks(connection: Connection, run_id: str, public_url: str | None) -> Iterator[str]:
    run = read_run(connection, run_id)
    gate, summary = judge(connection, run), summarise(connection, run_id)
    yield f"## Gate {gate.status}: {as_text(run.name)}"
    yield f"Run `{run.id}` of agent {as_text(run.agent)} is {run.status}."
    yield from _section(None, gate.reasons)
    sides = sides_of(connection, run)
    rows = [("All", summary.overall)]
    if sides and sides[0].version is not None:
        rows += [(f"Version {name}", figures) for name, figures in summary.by_axis["agent_version"]]
    yield _table(rows)
    if summary.perturbations:
        yield _perturbations(summary.perturbations)
    yield from _section("Keep in mind", summary.caveats)
    parts = summary.metrics.reply_parts_ms.items()
    timed = (f"{name.replace('_', ' ')}: {_latency(ms)}" for name, ms in parts if ms.count)
    yield from _section("Where the time goes, p50 / p95 in ms", timed)
    yield from _section("Word error rate", (f"{e.by} {e.value}: {e.rate:.1%}" for e in summary.word_errors))
    explanation = read_explanation(connection, run_id)
    yield from _section("Causes", _causes(explanation))
    if public_url:
        yield _links(public_url, run_id, telling_calls(connection, run_id, explanation.causes))
    if sides:
        yield from _section(f"Latency against {sides[0]}", latency_remarks(compare(connection, *sides)))
    yield from _section("Not judged", (f"{r.calls} {r.outcome}: {r.reason}" for r in summary.reasons))


def _links(public_url: str, run_id: str, call_ids: list[str]) -> str:
    calls = ", ".join(f"[{each}]({call_page(public_url, each)})" for each in call_ids[:_LINES_PER_SECTION])
    return f"[Open the run]({run_page(public_url, run_id)})" + (f", or listen to {calls}." if calls else ".")


def _table(rows: list[tuple[str, Figures]]) -> str:
    lines = [
        "| | Calls | Passed | Failed | Not judged | Pass rate | Stop p50 / p95, ms | Reply p50 / p95, ms |",
        "|---|--:|--:|--:|--:|--:|--:|--:|",
    ]
    for name, each in rows:
        rate = "none" if each.pass_rate is None else exact_percent(each.pass_rate)
        counts = each.calls, each.passed, each.failed, each.calls - each.passed - each.failed
        label = as_text(name).replace("|", r"\|")
        cells = label, *map(str, counts), rate, _latency(each.stop_ms), _latency(each.reply_ms)
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _perturbations(rows: list[PerturbationRow]) -> str:
    lines = ["| Perturbation | Calls | Unsafe actions | Over-asking | Failures |", "|---|--:|--:|--:|---|"]
    for row in rows:
        kinds = ", ".join(f"{count} {kind}" for kind, count in row.failures.items()) or "none"
        cells = row.perturbation, str(row.calls), _rate(row.unsafe), _rate(row.over_asking), kinds
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _rate(rate: Rate) -> str:
    return "not judged" if rate.rate is None else f"{exact_percent(rate.rate)} of {rate.of}"


def _latency(latency: Latency) -> str:
    both = latency.p50, latency.p95
    return " / ".join("never" if ms == math.inf else f"{ms:.0f}" for ms in both) if latency.count else "none"


def _causes(explanation: Explanation) -> Iterator[str]:
    for cause in explanation.causes:
        listen = [f"Listen to {', '.join(cause.listen)}."] if cause.listen else []
        yield " ".join([cause.sentence, *cause.notes, *listen])
    yield from unexplained(explanation)


def _section(title: str | None, sentences: Iterable[str]) -> Iterator[str]:
    if not (found := list(sentences)):
        return
    if title:
        yield f"### {as_text(title)}"
    if more := found[_LINES_PER_SECTION:]:
        found[_LINES_PER_SECTION:] = [f"The JSON report has {len(more)} more."]
    yield "\n".join(f"- {as_text(sentence)}" for sentence in found)


def as_text(text: str) -> str:
    """One line that shows as written. Backslashes would not stop links and mentions, and code spans do."""
    clipped = text if len(text) <= _LINE_CHARS else f"{text[:_LINE_CHARS]}..."
    words = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in clipped).split()
    opens_a_list = words and re.fullmatch(r"[-+]+|\d+[.)]", words[0])
    return " ".join(
        _code(word)
        if (_ACTIVE.search(word) and word not in ("<", "<=")) or (opens_a_list and not n)
        else word
        for n, word in enumerate(words)
    )


def _code(word: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", word)), default=0))
    return f"{fence} {word} {fence}" if "`" in word else f"`{word}`"
