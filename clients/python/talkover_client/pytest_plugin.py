"""The `talkover` fixture, which runs a matrix and fails the test unless its gate passes."""

import json
import os
import shlex
import subprocess
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import pytest

from talkover_client._rest import Client, Result, TalkoverError

_CALLS_SHOWN = 10


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("talkover")
    group.addoption(
        "--talkover-server",
        metavar="URL",
        help="Run matrices on this server, with the token in TALKOVER_TOKEN.",
    )
    group.addoption(
        "--talkover-command",
        metavar="COMMAND",
        default="talkover",
        help="How to start talkover for a local run.",
    )


@dataclass(frozen=True)
class Talkover:
    folder: Path
    reports: Path
    server: str | None
    command: str

    def run(self, matrix: str | os.PathLike[str], *, check: bool = True) -> Result:
        """`matrix` is relative to the test's file. With `check=False`, any gate is returned."""
        __tracebackhide__ = True
        file, report = self.folder / matrix, Path(mkdtemp(prefix="run-", dir=self.reports)) / "report.html"
        try:
            if self.server:
                _run_on(self.server, file, report)
            else:
                _run_here(self.command, file, report)
        except (TalkoverError, OSError) as error:
            raise pytest.fail.Exception(f"talkover could not run {file}: {error}", pytrace=False) from None
        result = Result.of(json.loads(report.with_suffix(".json").read_bytes()), report)
        if check and result.gate.status != "passed":
            pytest.fail(_why(result), pytrace=False)
        return result


@pytest.fixture
def talkover(request: pytest.FixtureRequest, tmp_path: Path) -> Talkover:
    """`talkover.run("matrix.yaml")` places its calls, and fails the test unless the gate passes."""
    option = request.config.getoption
    return Talkover(request.path.parent, tmp_path, option("talkover_server"), option("talkover_command"))


def _run_here(command: str, matrix: Path, report: Path) -> None:
    data = report.with_suffix(".json")
    arguments = [*shlex.split(command), "run", str(matrix), "--json", str(data), "--html", str(report)]
    # On talkover's path, a project's own `api` or `workers` would be taken for talkover's.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    try:
        process = subprocess.Popen(
            arguments, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
        )
    except FileNotFoundError:
        fix = "install talkover in an environment of its own, or give --talkover-command or --talkover-server"
        raise TalkoverError(f"there is no program {arguments[0]!r}. Fix: {fix}") from None
    try:
        output, _ = process.communicate()
    except BaseException:
        process.terminate()  # Unlike a kill, this lets it hang up and end an agent that it started.
        process.communicate()
        raise
    if not (data.exists() and report.exists()):
        raise TalkoverError(f"it exited with {process.returncode}.\n{output}")
    print(output)


def _run_on(server: str, matrix: Path, report: Path) -> None:
    with Client(server) as client:
        run = client.submit(matrix)
        print(f"Run {run.id} on {client.url}")
        try:
            client.wait(run.id)
        except BaseException:
            with suppress(TalkoverError):
                client.cancel(run.id)
            raise
        report.write_bytes(client.report(run.id))
        report.with_suffix(".json").write_bytes(client.report(run.id, "report.json"))


def _why(result: Result) -> str:
    verdict = "failed" if result.gate.status == "failed" else f"is {result.gate.status}"
    lines = [f"The gate {verdict} in run {result.run_id}.", *(f"  {each}" for each in result.gate.reasons)]
    others = sorted(
        (c for c in result.calls if c.outcome not in ("pass", None)), key=lambda c: c.outcome != "fail"
    )
    kinds = [(call.scenario, call.failure_kind or call.outcome) for call in others]
    for (scenario, kind), count in [*Counter(kinds).items()][:_CALLS_SHOWN]:
        call = others[kinds.index((scenario, kind))]
        which = f"call {call.call_id}" if count == 1 else f"{count} calls, such as {call.call_id}"
        lines.append(f"{scenario}: {kind} in {which}: {call.reason}")
    return "\n".join([*lines, f"Report: {result.report}"])
