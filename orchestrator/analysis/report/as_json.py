"""The JSON report."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime
from operator import itemgetter
from typing import BinaryIO

import orjson
from sqlalchemy import Connection, select

from orchestrator.analysis.axes import of_run
from orchestrator.analysis.causes import Explanation
from orchestrator.analysis.compare.comparison import as_data, compare
from orchestrator.analysis.estimates import with_infinity_as_text
from orchestrator.analysis.gate.baseline import sides_of
from orchestrator.analysis.gate.rules import judge
from orchestrator.analysis.summary.figures import Figures, Summary, summarise
from orchestrator.analysis.summary.findings import Findings
from orchestrator.analysis.summary.overview import read_explanation, read_tradeoffs
from orchestrator.analysis.summary.tradeoffs import Tradeoff
from orchestrator.store.calls.runs import read_run
from orchestrator.store.db.database import Database
from orchestrator.store.schema.tables import calls
from orchestrator.store.schema.views import call_results, check_results

_PAGE = 1000


def write_json(db: Database, run_id: str, stream: BinaryIO) -> None:
    with db.read() as connection:
        run = read_run(connection, run_id)
        sides = sides_of(connection, run)
        head = {
            "run_id": run.id,
            "status": run.status,
            "gate": asdict(judge(connection, run)),
            "comparison": as_data(compare(connection, *sides)) if sides else None,
            "summary": _summary(summarise(connection, run_id)),
            **_causes(read_explanation(connection, run_id), read_tradeoffs(connection, run_id)),
        }
        stream.write(json.dumps(head, indent=2).encode().removesuffix(b"\n}") + b',\n  "calls": [')
        separator = b"\n    "
        for call in _calls(connection, run_id):
            stream.write(separator + orjson.dumps(call))
            separator = b",\n    "
        stream.write(b"\n  ]\n}\n")


def findings_json(findings: Findings) -> bytes:
    """What `talkover explain --json` writes."""
    document = {
        **asdict(findings.scope),
        **_causes(findings.explanation, findings.tradeoffs),
        "stability": asdict(findings.stability),
    }
    return json.dumps(document, indent=2, default=datetime.isoformat).encode() + b"\n"


def _causes(explanation: Explanation, tradeoffs: list[Tradeoff]) -> dict[str, object]:
    return {
        **asdict(explanation),
        "tradeoffs": [asdict(each, dict_factory=with_infinity_as_text) for each in tradeoffs],
    }


def _summary(summary: Summary) -> dict[str, object]:
    by_axis = {
        axis: [{"value": value, **_figures(figures)} for value, figures in values]
        for axis, values in summary.by_axis.items()
    }
    return {
        **_figures(summary.overall),
        **asdict(summary.metrics),
        "configuration": asdict(summary.configuration),
        "by_axis": by_axis,
        "latency_growth": [*map(asdict, summary.latency_growth)],
        "caveats": summary.caveats,
        "perturbations": [*map(asdict, summary.perturbations)],
        "word_errors": [*map(asdict, summary.word_errors)],
        "reasons": [*map(asdict, summary.reasons)],
    }


def _figures(figures: Figures) -> dict[str, object]:
    return asdict(figures, dict_factory=with_infinity_as_text)


def _calls(connection: Connection, run_id: str) -> Iterator[dict[str, object]]:
    in_order = select(calls.c.id).where(of_run(run_id)).order_by(calls.c.position)
    for page in connection.scalars(in_order.execution_options(yield_per=_PAGE)).partitions():
        checks = defaultdict(list)
        found = select(check_results).where(check_results.c.call_id.in_(page))
        for check in map(dict, connection.execute(found).mappings()):
            checks[check.pop("call_id")].append(check)
        rows = connection.execute(select(call_results).where(call_results.c.call_id.in_(page))).mappings()
        by_id = {row["call_id"]: row for row in rows}
        for call_id in page:
            yield {
                **by_id[call_id],
                "metadata": orjson.Fragment(by_id[call_id]["metadata"]),
                "checks": sorted(checks[call_id], key=itemgetter("check_name", "occurrence")),
            }
