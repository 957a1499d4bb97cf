"""How figures and users' words are shown in a terminal."""

import math

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from api.cli.output import printable
from orchestrator.analysis.estimates import Latency, Rate
from orchestrator.words import percent


def rate_text(rate: Rate) -> str:
    assert rate.rate is not None
    assert rate.interval
    low, high = map(percent, rate.interval)
    return f"{percent(rate.rate)} of {rate.of} (95% interval {low} to {high})"


def latency_text(latency: Latency) -> str:
    if not latency.count:
        return "-"
    return " / ".join("never" if ms == math.inf else f"{ms:.0f}" for ms in (latency.p50, latency.p95))


def heading(console: Console, title: str, style: str = "bold") -> None:
    console.print()
    console.print(plain(title, style))


def indent(console: Console, words: str, by: int = 2) -> None:
    console.print(Padding(plain(words), (0, 0, 0, by), expand=False))


def plain(words: str, style: str = "") -> Text:
    return Text(printable(words), style, overflow="fold")
