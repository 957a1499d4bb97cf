"""What the sections of a run show, as plain data. The served page and the one-file report share it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

from markupsafe import Markup
from sqlalchemy import Connection

from api.views import wording
from api.views.charts import latency_chart, margin_chart, tradeoff_charts
from api.views.searches import Offer, offers_for
from orchestrator.analysis.estimates import Rate, rate_of
from orchestrator.analysis.gate.rules import Gate, judge
from orchestrator.analysis.search.kinds import describe_search
from orchestrator.analysis.search.margin import Margin, read_margins
from orchestrator.analysis.summary.latency import Distribution
from orchestrator.analysis.summary.overview import (
    Diagnosis,
    Heatmap,
    Measures,
    Swept,
    failure_to_hear,
    read_diagnosis,
    read_heatmap,
    read_measures,
    read_replays,
    read_swept,
    text_calls,
)
from orchestrator.analysis.summary.tradeoffs import Tradeoff
from orchestrator.plan.mixes import as_yaml
from orchestrator.store.calls.listing import read_run_rows
from orchestrator.store.calls.runs import Progress, Run, read_run
from orchestrator.store.calls.transitions import OUTCOME_COUNTS, AnyRow
from orchestrator.store.evidence.timelines import read_profiles
from scenarios.timeline.profile import Profile

PARTS = ("verdict", "causes", "heatmap", "measures")
_CHARTS_PER_SECTION = 6
_MARGINS_BESIDE_A_RUN = 12


@dataclass
class RunView:
    """A part that was not asked for is None. Causes and measures also wait for the run to end."""

    run: Run
    progress: Progress
    passes: Rate
    gate: Gate | None = None
    diagnosis: Diagnosis | None = None
    axes: dict[str, Swept] = field(default_factory=dict)
    heatmap: Heatmap | None = None
    measures: Measures | None = None
    latencies: list[tuple[Distribution, Markup]] = field(default_factory=list)
    tradeoffs: list[tuple[Tradeoff, Sequence[Markup]]] = field(default_factory=list)
    margins: list[tuple[Margin, Markup | None]] = field(default_factory=list)
    profiles: dict[str, Profile] = field(default_factory=dict)
    replays: Sequence[AnyRow] = ()
    search: dict[str, Any] | None = None
    reproduction: str | None = None
    """The matrix that a search found to bring a failure on, as YAML."""
    offers: Sequence[Sequence[Offer]] = ()
    failure: str | None = None
    """The call to hear first."""
    text_calls: Collection[str] = ()
    """Of the calls that it points to, those with nothing to hear."""

    @property
    def telling_calls(self) -> list[str]:
        """Those that the causes link to, with one for every cause before a second of any."""
        if self.search:
            return [
                each
                for cause in self.search.get("causes", ())
                for each in (*cause["listen"], cause["contrast"])
            ]
        if self.diagnosis is None:
            return [call.id for call in self.replays]
        causes = self.diagnosis.explanation.causes
        groups = [[cause.listen[0], cause.contrast, *cause.listen[1:]] for cause in causes]
        turns = zip_longest(*groups, *self.diagnosis.listen.values())
        return list(dict.fromkeys(call_id for turn in turns for call_id in turn if call_id))


def whole_run(connection: Connection, run_id: str) -> RunView:
    return view_run(connection, run_id, PARTS)


def view_run(
    connection: Connection,
    run_id: str,
    parts: Collection[str],
    rows: str | None = None,
    columns: str | None = None,
) -> RunView:
    """`rows` and `columns` name the heatmap's axes."""
    run, (row,) = read_run(connection, run_id), read_run_rows(connection, [run_id])
    outcomes = {outcome: getattr(row, column.name) for outcome, column in OUTCOME_COUNTS.items()}
    progress = Progress(row.total, sum(outcomes.values()), outcomes, row.live, row.unfinished)
    view = RunView(run, progress, rate_of(row.passed, row.passed + row.failed))
    view.profiles = read_profiles(connection, run_id)
    if not row.total:
        view.replays = read_replays(connection, run_id)
        view.margins = _charted(read_margins(connection, run_id=run_id))
        view.search = describe_search(connection, run_id)
        if view.search and view.search.get("matrix"):
            view.reproduction = as_yaml(view.search["matrix"])
        return view
    if "verdict" in parts:
        view.gate = judge(connection, run)
    if "heatmap" in parts:
        view.axes = read_swept(connection, run_id)
        view.heatmap = read_heatmap(connection, run_id, view.axes, rows, columns)
    if "causes" in parts and not row.unfinished:
        view.diagnosis = read_diagnosis(connection, run_id)
        view.offers = offers_for(connection, run_id, view.diagnosis.explanation)
    if row.failed:
        view.failure = failure_to_hear(connection, run, view.telling_calls)
        view.text_calls = text_calls(connection, filter(None, [view.failure, *view.telling_calls]))
    if "measures" in parts and not row.unfinished:
        view.measures = measures = read_measures(connection, run_id)
        view.latencies = [
            (each, latency_chart(each, wording.spread(each))) for each in measures.distributions
        ]
        view.tradeoffs = [(each, _tradeoff_charts(each, n)) for n, each in enumerate(measures.tradeoffs)]
        view.margins = _charted(_latest_margins(connection, run.agent))
    return view


def _tradeoff_charts(tradeoff: Tradeoff, number: int) -> Sequence[Markup]:
    if number >= _CHARTS_PER_SECTION or not any(point.mistakes.of for point in tradeoff.overall.points):
        return ()
    return tradeoff_charts(tradeoff, *(wording.NAMES[name] for name in (tradeoff.mistake, tradeoff.latency)))


def _latest_margins(connection: Connection, agent: str) -> list[Margin]:
    latest: dict[object, Margin] = {}
    for margin in read_margins(connection, agent=agent):
        latest.setdefault((margin.factor, *sorted(margin.cell.items())), margin)
    return list(latest.values())[:_MARGINS_BESIDE_A_RUN]


def _charted(margins: Sequence[Margin]) -> list[tuple[Margin, Markup | None]]:
    return [
        (each, margin_chart(each) if n < _CHARTS_PER_SECTION and any(p.counts for p in each.probes) else None)
        for n, each in enumerate(margins)
    ]
