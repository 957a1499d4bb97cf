"""The JUnit report: one case for the gate, then one for each call."""

import re
from collections import Counter
from typing import BinaryIO
from xml.sax.saxutils import quoteattr

from junitparser import Error, Failure, Skipped, TestCase
from sqlalchemy import Connection, func, select

from orchestrator.analysis.axes import Axis, of_run, run_axes, value_text
from orchestrator.analysis.gate.rules import Gate, GateStatus, judge
from orchestrator.analysis.measures.caveats import caveats
from orchestrator.analysis.report.page_urls import call_page, run_page
from orchestrator.store.calls.runs import read_run
from orchestrator.store.calls.transitions import AnyRow
from orchestrator.store.db.database import Database
from orchestrator.store.schema.tables import calls
from scenarios.verdict import Outcome

_Result = type[Failure] | type[Error] | type[Skipped] | None
_CALL_RESULTS: dict[str | None, _Result] = {
    Outcome.PASS: None,
    Outcome.FAIL: Failure,
    Outcome.ERROR: Error,
    Outcome.INCONCLUSIVE: Skipped,
    None: Skipped,
}
_GATE_RESULTS: dict[GateStatus, _Result] = {
    GateStatus.PASSED: None,
    GateStatus.FAILED: Failure,
    GateStatus.UNDECIDED: Error,
    GateStatus.PENDING: Skipped,
}
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_junit(db: Database, run_id: str, stream: BinaryIO, *, public_url: str | None = None) -> None:
    with db.read() as connection:
        run = read_run(connection, run_id)
        gate = judge(connection, run)
        totals = _totals(connection, run_id, gate)
        # junitparser holds a whole suite in memory, so it writes the cases and we write what encloses them.
        stream.write(
            f'<?xml version="1.0" encoding="utf-8"?>\n<testsuites {totals}>\n'
            f"<testsuite name={quoteattr(_xml(run.name))} {totals}>\n".encode()
        )
        if found := caveats(connection, run_id):
            each = "".join(f'<property name="caveat" value={quoteattr(_xml(text))}/>' for text in found)
            stream.write(f"<properties>{each}</properties>\n".encode())
        message = " ".join(gate.reasons) or "the run has not ended"
        # A case that passes has no message, and what it was compared with is still worth knowing.
        output = "\n".join([f"run {run_id}", *(gate.reasons if gate.status is GateStatus.PASSED else ())])
        result, link = _GATE_RESULTS[gate.status], public_url and run_page(public_url, run_id)
        stream.write(_case("talkover", "gate", result, gate.status, message, output, link))
        axes = [axis for axis in run_axes(connection, run_id) if axis.name != "scenario"]
        columns = {*calls.c["id", "scenario", "case_name", "repeat", "outcome", "failure_kind", "reason"]}
        in_order = select(*columns | {axis.column for axis in axes}).where(of_run(run_id))
        for call in connection.execute(in_order.order_by(calls.c.position).execution_options(yield_per=1000)):
            result, kind = _CALL_RESULTS[call.outcome], call.failure_kind or call.outcome or "not-run"
            reason = call.reason or "the call was not run"
            name, link = _name(call, axes), public_url and call_page(public_url, call.id)
            stream.write(_case(call.scenario, name, result, kind, reason, f"call {call.id}", link))
        stream.write(b"</testsuite>\n</testsuites>\n")


def _totals(connection: Connection, run_id: str, gate: Gate) -> str:
    results = Counter([_GATE_RESULTS[gate.status]])
    by_outcome = select(calls.c.outcome, func.count()).where(of_run(run_id)).group_by(calls.c.outcome)
    for outcome, count in connection.execute(by_outcome):
        results[_CALL_RESULTS[outcome]] += count
    return (
        f'tests="{results.total()}" failures="{results[Failure]}" '
        f'errors="{results[Error]}" skipped="{results[Skipped]}"'
    )


def _name(call: AnyRow, axes: list[Axis]) -> str:
    """The same from run to run, so that a CI server can keep each case's history."""
    values = [(axis.name, axis.value(getattr(call, axis.column.name))) for axis in axes]
    stable = [(name, value) for name, value in values if value is not None and name != "agent_version"]
    if call.case_name is not None:
        stable = [
            ("case", call.case_name),
            *(each for each in stable if each[0] not in ("persona", "preset")),
        ]
    return " ".join(f"{name}={value_text(value)}" for name, value in [*stable, ("repeat", call.repeat)])


def _case(
    classname: str, name: str, result: _Result, kind: str, message: str, output: str, link: str | None
) -> bytes:
    case = TestCase(_xml(name), _xml(classname))
    if result:
        found = result(_xml(message), str(kind))
        if link:
            # Some CI servers show the text in place of the message.
            found.text = _xml(f"{message}\n{link}")
        case.result = [found]
    case.system_out = _xml(output)
    xml: bytes = case.tostring()  # type: ignore[no-untyped-call]
    return xml + b"\n"


def _xml(text: str) -> str:
    """XML has no way to write most control characters, even escaped."""
    return _NOT_XML.sub(lambda match: ascii(match[0])[1:-1], text)
