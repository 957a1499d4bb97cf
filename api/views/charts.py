"""The charts of a run and of a history, as inline SVG. Series differ in more than colour."""

import io
import math
import re
import warnings
from collections.abc import Callable, Sequence
from itertools import count
from threading import Lock
from typing import Any
from xml.etree import ElementTree

import numpy as np
from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from orchestrator.analysis.axes import value_text
from orchestrator.analysis.estimates import Latency, Rate
from orchestrator.analysis.search.margin import Margin
from orchestrator.analysis.summary.history import Sweep
from orchestrator.analysis.summary.latency import Distribution
from orchestrator.analysis.summary.tradeoffs import Tradeoff

# A matplotlib Figure as inline SVG that takes its colours from the page.
#
#     svg = inline_svg(lambda figure: figure.subplots().plot(x, y, color=colour("accent")), "What it shows")
#
# The result has no style element, which the pages' Content-Security-Policy would refuse.

_POINTS_PER_INCH = 72
_LABEL_CHARS = 24
_NOT_XML = re.compile("[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")
_LEFT_OUT = ("metadata", "style")

_stand_ins: dict[str, str] = {}
_numbers = count()
# Matplotlib's settings and font objects are shared by the whole process.
_drawing = Lock()

# The browser sets the text, in its own fonts.
warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from font|Matplotlib currently does not support")


def colour(variable: str) -> str:
    """A colour for matplotlib, which becomes the CSS variable `--variable`."""
    return _stand_ins.setdefault(variable, f"#fe01{len(_stand_ins):02x}")


def short_label(text: str, chars: int = _LABEL_CHARS) -> str:
    """A user's words on one line that XML can hold."""
    line = _NOT_XML.sub("\ufffd", text)
    return line if len(line) <= chars else f"{line[: chars - 1]}…"


_SETTINGS: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 12,
    "figure.facecolor": "none",
    "axes.facecolor": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "text.color": colour("text"),
    **dict.fromkeys(("axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), colour("muted")),
    **dict.fromkeys(("axes.edgecolor", "grid.color", "xtick.color", "ytick.color"), colour("line")),
}


def inline_svg(
    draw: Callable[[Figure], object], description: str, *, width: float = 480, height: float = 220
) -> Markup:
    """Sizes are in the SVG's own units, in which text is 12 high. An artist's `gid` becomes its class."""
    drawn = io.BytesIO()
    with _drawing, rc_context(_SETTINGS):
        figure = Figure((width / _POINTS_PER_INCH, height / _POINTS_PER_INCH), dpi=_POINTS_PER_INCH)
        draw(figure)
        FigureCanvasSVG(figure).print_svg(drawn)  # type: ignore[no-untyped-call]
        gids = {artist.get_gid() for artist in figure.findobj()} - {None}
        prefix = f"c{next(_numbers)}-"
    root = ElementTree.fromstring(drawn.getvalue())
    for element in root.iter():
        element[:] = [each for each in element if _local(each.tag) not in _LEFT_OUT]
        element.tag = _local(element.tag)
        element.attrib = _attributes(element, prefix, gids)
    root.attrib = {
        "class": "chart",
        "viewBox": root.attrib["viewBox"],
        "role": "img",
        "aria-label": description,
        "stroke-linejoin": "round",
    }
    return Markup(ElementTree.tostring(root, encoding="unicode"))


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def _attributes(element: ElementTree.Element, prefix: str, gids: set[str | None]) -> dict[str, str]:
    found = {_local(name): value for name, value in element.attrib.items()}
    for declaration in filter(str.strip, found.pop("style", "").split(";")):
        name, _, value = map(str.strip, declaration.partition(":"))
        found[name] = value
    found.pop("font-family", None)
    variables = {stand_in: f"var(--{name})" for name, stand_in in list(_stand_ins.items())}
    found |= {name: variables[found[name]] for name in ("fill", "stroke") if found.get(name) in variables}
    # Several charts share a page, and an id must not repeat in it.
    if (id_ := found.pop("id", None)) and element.tag != "g":
        found["id"] = prefix + id_
    elif id_ in gids and id_:
        found["class"] = id_
    return found | {
        name: found[name].replace("#", f"#{prefix}") for name in ("href", "clip-path") if name in found
    }


# The charts of a run and of a history. Series differ in shape or position, never in colour alone.

_WIDTH, _HEIGHT, _MOST_TICKS = 420, 200, 6
_INK, _MUTED, _ACCENT, _FAIL, _PASS = map(colour, ("text", "muted", "accent", "fail", "pass"))


def latency_chart(found: Distribution, description: str) -> Markup:
    edges = found.start_ms + found.bin_ms * np.arange(len(found.counts) + 1)
    end_ms = max(edges[-1], found.start_ms + 5 * found.bin_ms)
    span_ms = end_ms - found.start_ms
    never_ms = end_ms + span_ms / 5

    def draw(axes: Axes) -> None:
        if found.counts:
            axes.stairs(found.counts, edges, fill=True, color=_ACCENT, alpha=0.75)
        steps = MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(found.start_ms, end_ms)
        ticks = {ms: f"{ms:.0f}" for ms in steps if found.start_ms <= ms <= end_ms and found.counts}
        if found.talked_on:
            axes.bar(never_ms, found.talked_on, span_ms / 16, color=_FAIL)
            ticks[never_ms] = "talked on"
        axes.set_xticks(list(ticks), list(ticks.values()))
        axes.set_xlim(found.start_ms, (never_ms if found.talked_on else end_ms) + span_ms / 12)
        axes.yaxis.set_major_locator(MaxNLocator(3, integer=True))
        for name, ms, side, style in (
            ("p50 ", found.latency.p50, "right", "-"),
            ("\u00a0p95", found.latency.p95, "left", "--"),
        ):
            assert ms is not None
            at = min(ms, never_ms)
            axes.axvline(at, color=_INK, linestyle=style, linewidth=1)
            axes.text(at, 1.03, name.replace(" ", "\u00a0"), ha=side, transform=axes.get_xaxis_transform())

    return _chart(draw, description, "ms", "calls")


def tradeoff_charts(tradeoff: Tradeoff, mistakes: str, latency: str) -> tuple[Markup, Markup]:
    points, name = tradeoff.overall.points, short_label(tradeoff.setting, 40)
    labels = [value_text(point.value) for point in points]
    chosen = tradeoff.overall.recommended

    def mark(axes: Axes) -> None:
        _label(axes, labels)
        if chosen is not None:
            at = labels.index(value_text(chosen))
            axes.axvspan(at - 0.25, at + 0.25, color=_PASS, alpha=0.15, linewidth=0)
            axes.text(at, 1.03, "use", ha="center", transform=axes.get_xaxis_transform())

    rates, latencies = [point.mistakes for point in points], [point.latency_ms for point in points]
    return (
        _series(_rates(rates, 0), mark, f"{mistakes} by {name}", name, f"{mistakes}, %"),
        _series(_latencies(latencies), mark, f"{latency} by {name}", name, f"{latency}, ms"),
    )


def history_charts(sweeps: Sequence[Sweep]) -> tuple[Markup, Markup]:
    same_day = sweeps[0].at.date() == sweeps[-1].at.date()

    def mark(axes: Axes) -> None:
        _label(axes, [f"{sweep.at:%H:%M}" if same_day else f"{sweep.at:%b %d}" for sweep in sweeps])
        for number, at in enumerate((at for at, sweep in enumerate(sweeps) if sweep.changes), 1):
            axes.axvline(at - 0.5, color=_MUTED, linestyle=":", linewidth=1)
            axes.text(at - 0.5, 1.03, str(number), ha="center", transform=axes.get_xaxis_transform())

    rates, latencies = [sweep.passes for sweep in sweeps], [sweep.stop_ms for sweep in sweeps]
    return (
        _series(_rates(rates, 100), mark, "Pass rate by run", "runs (UTC)", "passed, %"),
        _series(_latencies(latencies), mark, "Stop latency by run", "runs (UTC)", "stop latency, ms"),
    )


def margin_chart(margin: Margin) -> Markup:
    def draw(axes: Axes) -> None:
        for level, (outcome, marker, ink) in enumerate((("fail", "x", _FAIL), ("pass", "o", _PASS))):
            values = [probe.value for probe in margin.probes if probe.counts and probe.outcome == outcome]
            axes.plot(values, [level] * len(values), marker, color=ink, markerfacecolor="none")
        result = margin.result
        if result.edge is not None and result.low is not None and result.high is not None:
            axes.axvspan(result.low, result.high, color=_ACCENT, alpha=0.18, linewidth=0)
            axes.axvline(result.edge, color=_INK, linewidth=1)
            axes.text(result.edge, 1.05, "edge", ha="center", transform=axes.get_xaxis_transform())
        pad = (margin.maximum - margin.minimum) / 30
        axes.set(xlim=(margin.minimum - pad, margin.maximum + pad), ylim=(-0.6, 1.6))
        axes.set_yticks([0, 1], ["failed", "passed"])

    return _chart(draw, margin.sentence, margin.factor, "", height=130)


_Draw = Callable[[Axes], None]


def _chart(draw: _Draw, description: str, across: str, up: str, height: int = _HEIGHT) -> Markup:
    def framed(figure: Figure) -> None:
        # Fixed margins: a layout engine would take longer than the drawing.
        axes = figure.add_axes((64 / _WIDTH, 42 / height, 1 - 104 / _WIDTH, 1 - 64 / height))
        axes.grid(axis="y", linewidth=0.5)
        figure.text(0.53, 4 / height, across, ha="center", color=_MUTED)
        figure.text(0.005, 0.55, up, va="center", rotation=90, color=_MUTED)
        draw(axes)

    return inline_svg(framed, description, width=_WIDTH, height=height)


def _series(plot: _Draw, mark: _Draw, description: str, across: str, up: str) -> Markup:
    def draw(axes: Axes) -> None:
        plot(axes)
        mark(axes)

    return _chart(draw, f"{description}. The table below has the figures.", across, up)


def _label(axes: Axes, labels: Sequence[str]) -> None:
    ticks = range(0, len(labels), math.ceil(len(labels) / _MOST_TICKS))
    axes.set_xticks(ticks, [short_label(labels[at], 48 // len(ticks)) for at in ticks])
    axes.set_xlim(-0.5, len(labels) - 0.5)


def _rates(rates: Sequence[Rate], best_pct: float) -> _Draw:
    def draw(axes: Axes) -> None:
        low, high = 100 * np.array([rate.interval or (math.nan, math.nan) for rate in rates]).T
        axes.vlines(range(len(rates)), low, high, color=_ACCENT, alpha=0.35, linewidth=3)
        shares = np.array([rate.rate for rate in rates], np.float64)
        axes.plot(100 * shares, "o-", color=_ACCENT, markersize=5)
        bottom, top = np.nanmin([best_pct, *low]), np.nanmax([best_pct, *high])
        pad = (top - bottom) / 20
        axes.set_ylim(bottom - pad, top + pad)
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))

    return draw


def _latencies(latencies: Sequence[Latency]) -> _Draw:
    def draw(axes: Axes) -> None:
        series = np.array([(each.p50, each.p95) for each in latencies], np.float64).T
        top_ms = series[np.isfinite(series)].max(initial=100)
        never_ms = 1.3 * top_ms
        steps = MaxNLocator(3, steps=[1, 2, 5, 10]).tick_values(0, top_ms)
        ticks = {ms: f"{ms:.0f}" for ms in steps if ms <= 1.1 * top_ms}
        if np.isinf(series).any():
            ticks[never_ms] = "never"
        axes.set_yticks(list(ticks), list(ticks.values()))
        series = np.minimum(series, never_ms)
        axes.set_ylim(series[np.isfinite(series)].min(initial=0), 1.08 * max(*ticks, top_ms))
        for values, name, style, ink, side in (
            (series[0], "p50", "o-", _ACCENT, "top"),
            (series[1], "p95", "^--", _INK, "bottom"),
        ):
            axes.plot(values, style, color=ink, markersize=5, linewidth=1.2)
            for last in np.flatnonzero(np.isfinite(values))[-1:]:
                axes.annotate(name, (last, values[last]), (7, 0), textcoords="offset points", va=side)

    return draw
