"""A comparison in sentences, which hold users' text as it is. Whoever shows them escapes them."""

import math
from collections.abc import Iterator

from orchestrator.analysis.compare.comparison import (
    Comparison,
    Conclusion,
    Contrast,
    Difference,
    LatencyShift,
)
from orchestrator.analysis.compare.regression import Change
from orchestrator.analysis.estimates import Rate
from orchestrator.phrasing import counted

_DIFFERENCES_SHOWN, _VALUE_CHARS = 8, 80
HEADLINES: dict[Conclusion, str] = {
    "worse": "It is worse than the baseline.",
    "worse-and-changed": "It is worse, but the configuration changed too.",
    "slower": "It is slower than the baseline.",
    "undecided": "A regression can be neither shown nor ruled out.",
    "changed": "The configuration differs, so not all is compared like for like.",
    "no-regression": "No regression was found.",
}


def regressions(comparison: Comparison) -> list[str]:
    same = comparison.same_configuration
    return [f"Regression against {comparison.baseline}: {each}" for each in _worse(same)]


def _worse(contrast: Contrast | None) -> Iterator[str]:
    if contrast:
        yield from (f"{each.kind} {_rates(each.baseline, each.candidate)}." for each in contrast.unsafe)
        yield from map(_change, contrast.worse)


def doubts(comparison: Comparison) -> list[str]:
    """Why a regression can be neither shown nor ruled out."""
    changed, against = comparison.changed_configuration, comparison.baseline
    if not (contrasts := _contrasts(comparison)):
        return [f"Nothing could be compared with {against}: no cell has judged calls on both sides."]
    suspect = (c for each in contrasts for c in each.suspect)
    return [
        *(f"Worse with the changed configuration than {against}: {each}" for each in _worse(changed)),
        *(f"May be worse than {against}, on too few calls: {_rise(c)}. Fix: add repeats." for c in suspect),
        *comparison.doubts_about_text,
    ]


def blind_spots(comparison: Comparison) -> Iterator[str]:
    """What the tests could not see. In the gate, the other rules judge these calls."""
    for change in (each for contrast in _contrasts(comparison) for each in contrast.untestable):
        yield f"Too few calls to test: {_rise(change)}."
    if count := comparison.failures_left_out:
        yield f"Not compared: {counted(count, 'failure')} in cells that {comparison.baseline} did not judge."
    if comparison.dropped_most:
        yield f"Not compared: most of the cells that {comparison.baseline} judged."
    if comparison.judged_less:
        was, now = (f"{rate.count:.0f} of {rate.of}" for rate in comparison.unjudged)
        yield f"Calls with no verdict, which may hide failures, went from {was} to {now}."


def _contrasts(comparison: Comparison) -> list[Contrast]:
    return [each for each in (comparison.same_configuration, comparison.changed_configuration) if each]


def remarks(comparison: Comparison) -> Iterator[str]:
    same, changed = comparison.same_configuration, comparison.changed_configuration
    against = comparison.baseline
    if same:
        if not same.enough_calls:
            yield f"Too few calls to tell any change from chance against {against}: {_overall(same)}"
        else:
            yield f"Like for like against {against}: {_overall(same)}"
        yield from (f"Improvement: {_change(each)}" for each in same.better)
    if changed:
        listed = [*map(_difference, comparison.differences[:_DIFFERENCES_SHOWN])]
        if more := comparison.differences[_DIFFERENCES_SHOWN:]:
            listed.append(f"and {len(more)} more")
        yield f"Configuration differs from {against}: {'; '.join(listed)}."
        yield f"With the changed configuration, {_overall(changed)}"
        yield from (f"Better with the changed configuration: {_change(each)}" for each in changed.better)
    old, new = comparison.cells_only_in_baseline, comparison.cells_only_in_candidate
    if old or new:
        cells = counted(old, "cell")
        yield f"Left out: {cells} judged only in {against}, and {new} only in {comparison.candidate}."


def latency_remarks(comparison: Comparison) -> Iterator[str]:
    for title, contrast in (
        ("Latency", comparison.same_configuration),
        ("Latency with the changed configuration", comparison.changed_configuration),
    ):
        yield from (f"{title}: {_shift(each)}" for each in (contrast.latency if contrast else ()))


def sentences(comparison: Comparison) -> list[str]:
    parts = regressions, doubts, blind_spots, remarks, latency_remarks
    return [sentence for part in parts for sentence in part(comparison)]


def _overall(contrast: Contrast) -> str:
    return f"in {counted(contrast.cells, 'cell')}, {_rates(contrast.baseline, contrast.candidate)}."


def _change(change: Change) -> str:
    p_value = "p < 0.0001" if change.p_value < 0.0001 else f"p = {change.p_value:.2g}"
    return f"{_rise(change)} ({p_value})."


def _rise(change: Change) -> str:
    where = ", ".join(f"{name}={value}" for name, value in change.where.items())
    extent = {"overall": "overall", "level": f"with {where}", "cell": f"in the cell {where}"}[change.extent]
    return f"{extent}, {_rates(change.baseline, change.candidate)}{' when rechecked' * change.rechecked}"


def _rates(old: Rate, new: Rate) -> str:
    was, now = (f"{rate.count:.0f} of {rate.of} ({100 * rate.count / rate.of:.3g}%)" for rate in (old, new))
    return f"failures went from {was} to {now}"


def _difference(difference: Difference) -> str:
    was, now = (
        text if len(text) <= _VALUE_CHARS else f"{text[:_VALUE_CHARS]}..."
        for text in (difference.baseline, difference.candidate)
    )
    return f"{difference.name} was {was}, now {now}"


def _shift(shift: LatencyShift) -> str:
    old, new = shift.baseline, shift.candidate
    text = f"{shift.measure} p50 {_ms(old.p50)} to {_ms(new.p50)}, p95 {_ms(old.p95)} to {_ms(new.p95)}"
    if shift.shift_ms is None or shift.interval_ms is None:
        return f"{text}."
    low, high = shift.interval_ms
    verdict = "slower" if low > 0 else "faster" if high < 0 else "no clear shift"
    return f"{text}; {verdict}, mean {shift.shift_ms:+.0f} ms (95% interval {low:+.0f} to {high:+.0f})."


def _ms(value: float | None) -> str:
    return "never" if value == math.inf else f"{value:.0f} ms"
