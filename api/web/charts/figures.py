"""The charts of a run and of a history. Series differ in shape or position, never in colour alone."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from api.web.charts.svg import colour, inline_svg, short_label
from orchestrator.analysis.axes import value_text
from orchestrator.analysis.distributions import Distribution
from orchestrator.analysis.estimates import Latency, Rate
from orchestrator.analysis.history import Sweep
from orchestrator.analysis.margins import Margin
from orchestrator.analysis.tradeoffs import Tradeoff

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
