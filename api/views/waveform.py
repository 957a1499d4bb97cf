"""A stretch of a call's two tracks on one time axis.

The drawing stretches to any width. Its labels are laid out here in percent, so that text keeps its size.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from api.views.charts import colour, inline_svg
from api.views.story import Entry, Story, Stretch
from scenarios.record.recording import Recording, Samples
from scenarios.timeline.sounds import Span

_COLUMNS, _HEIGHT = 800, 200
_LANES = {"caller": 150, "agent": 50}
_REACH = 44
# Labels must fit the narrowest view that shows them.
_MARK_CHAR_PCT, _TRACE_CHAR_PCT, _MAX_ROWS = 2.2, 1.35, 3
_DASHES = {"onset": "solid", "stop": (0, (6, 3)), "clear": (0, (1.5, 2.5))}


@dataclass(frozen=True)
class Flag:
    entry: Entry
    at_pct: float
    row: int
    label: str
    """Empty where there is no room."""
    to_the_left: bool


@dataclass(frozen=True)
class Band:
    stretch: Stretch
    from_pct: float
    to_pct: float


@dataclass(frozen=True)
class Waveform:
    span: Span
    svg: Markup
    marks: list[Flag]
    trace: list[Flag]
    ticks: list[tuple[float, str]]
    bands: list[Band]


def waveform(recording: Recording, story: Story, span: Span, *, labelled: bool) -> Waveform:
    length_ms = span.end_ms - span.start_ms
    shown = [each for each in story.entries if each.mark and span.start_ms <= each.at_ms <= span.end_ms]
    marks = [each for each in shown if each.mark != "trace"]
    per_ms = recording.rate_hz / 1000
    stretch = slice(int(span.start_ms * per_ms), round(span.end_ms * per_ms))
    peaks = {name: _peaks(getattr(recording, name)[stretch]) for name in _LANES}
    loudest = max(1000, *(each.max() for each in peaks.values()))

    def draw(figure: Figure) -> None:
        axes = figure.add_axes((0, 0, 1, 1), xlim=(span.start_ms, span.end_ms), ylim=(0, _HEIGHT))
        axes.set_axis_off()
        both = [(each.start_ms, each.end_ms - each.start_ms) for each in story.overlaps]
        axes.broken_barh(both, (0, _HEIGHT), color=colour("overlap"), linewidth=0, gid="overlap")
        axes.broken_barh(both, (_HEIGHT / 2 - 2, 4), color=colour("text"), linewidth=0)
        for name, middle in _LANES.items():
            # The square root lets an echo show beside speech.
            reach = np.maximum(0.5, np.round(_REACH * np.sqrt(peaks[name] / loudest)))
            at_ms = span.start_ms + (np.arange(len(reach)) + 0.5) * length_ms / len(reach)
            fill = partial(axes.fill_between, at_ms, linewidth=0)
            if name == "agent" and story.stretches is not None:
                is_speech = _is_speech(at_ms, story.stretches, length_ms / len(reach))
                other, reach = np.where(is_speech, 0, reach), np.where(is_speech, reach, 0)
                fill(middle - other, middle + other, color=colour("muted"), gid="not-speech")
            fill(middle - reach, middle + reach, color=colour(name), gid=name)
        for mark, dashes in _DASHES.items():
            times_ms = [each.at_ms for each in marks if each.mark == mark]
            axes.vlines(times_ms, 0, _HEIGHT, colour("text"), dashes, linewidth=1, gid=mark)  # type: ignore[arg-type]

    svg = inline_svg(draw, "The caller above and the agent below", width=_COLUMNS, height=_HEIGHT)
    ticks_s = MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(span.start_ms / 1000, span.end_ms / 1000)
    ticks = [(_percent(1000 * at_s, span), f"{at_s:g} s") for at_s in ticks_s]
    traced = (each for each in shown if each.mark == "trace")
    return Waveform(
        span,
        svg.replace(Markup("<svg "), Markup('<svg preserveAspectRatio="none" '), 1),
        list(_flags(marks, span, _MARK_CHAR_PCT, _MAX_ROWS, labelled)),
        list(_flags(traced, span, _TRACE_CHAR_PCT, _MAX_ROWS + 1 if labelled else 0, labelled)),
        [tick for tick in ticks if 0 <= tick[0] <= 97],
        [
            Band(each, max(0, _percent(each.span.start_ms, span)), min(100, _percent(each.span.end_ms, span)))
            for each in story.stretches or ()
            if each.span.start_ms < span.end_ms and span.start_ms < each.span.end_ms
        ],
    )


def _is_speech(
    at_ms: NDArray[np.float64], stretches: Iterable[Stretch], column_ms: float
) -> NDArray[np.bool_]:
    found = np.zeros(len(at_ms), np.bool_)
    for span in (each.span for each in stretches if each.ended):
        found |= (span.start_ms - column_ms / 2 <= at_ms) & (at_ms <= span.end_ms + column_ms / 2)
    return found


def _peaks(samples: Samples) -> NDArray[np.int32]:
    padded = np.abs(np.pad(samples, (0, max(0, _COLUMNS - len(samples)))).astype(np.int32))
    return np.maximum.reduceat(padded, np.arange(_COLUMNS) * len(padded) // _COLUMNS)


def _percent(at_ms: float, span: Span) -> float:
    return round(float(100 * (at_ms - span.start_ms) / (span.end_ms - span.start_ms)), 2)


def _flags(
    entries: Iterable[Entry], span: Span, char_pct: float, rows: int, labelled: bool
) -> Iterator[Flag]:
    """Each label takes the first row with room. One with none keeps its symbol, in a row after them."""
    free_from_pct = [-100.0] * rows
    for entry in entries:
        at_pct = _percent(entry.at_ms, span)
        label = entry.what.partition(",")[0].removeprefix("state ") if entry.mark == "trace" else entry.mark
        label = label if label and labelled else ""
        width_pct = char_pct * (len(label) + 3 if label else 1)
        to_the_left = at_pct + width_pct > 100
        from_pct = at_pct - width_pct * to_the_left
        row = next((row for row, free_pct in enumerate(free_from_pct) if free_pct <= from_pct), rows)
        if row < rows:
            free_from_pct[row] = from_pct + width_pct
        yield Flag(entry, at_pct, row, label if row < rows else "", to_the_left)
