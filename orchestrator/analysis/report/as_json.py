"""The JSON report."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from operator import itemgetter
from typing import BinaryIO

import orjson
from sqlalchemy import Connection, select

from orchestrator.analysis.axes import of_run
from orchestrator.analysis.gate import judge
from orchestrator.analysis.summary import Figures, Summary, summarise
from orchestrator.store.database import Database
from orchestrator.store.runs import read_run
from orchestrator.store.tables import calls
from orchestrator.store.views import call_results, check_results

_PAGE = 1000


def write_json(db: Database, run_id: str, stream: BinaryIO) -> None:
    with db.read() as connection:
        run = read_run(connection, run_id)
        head = {
            "run_id": run.id,
            "status": run.status,
            "gate": asdict(judge(connection, run)),
            "summary": _summary(summarise(connection, run_id)),
        }
        stream.write(json.dumps(head, indent=2).encode().removesuffix(b"\n}") + b',\n  "calls": [')
        separator = b"\n    "
        for call in _calls(connection, run_id):
            stream.write(separator + orjson.dumps(call))
            separator = b",\n    "
        stream.write(b"\n  ]\n}\n")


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
        "reasons": [*map(asdict, summary.reasons)],
    }


def _figures(figures: Figures) -> dict[str, object]:
    fields = asdict(figures)
    # Null would read as "not measured", and tools such as jq would rank it below any limit.
    fields["stop_ms"] = {name: "Infinity" if ms == math.inf else ms for name, ms in fields["stop_ms"].items()}
    return fields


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
