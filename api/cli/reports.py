"""The report files that `run` and `rescore` write."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from api.cli.output import require_writable, writing

if TYPE_CHECKING:
    from orchestrator.store.database import Database

JsonFile = Annotated[Path | None, typer.Option("--json", metavar="F", help="Write a JSON report.")]
JunitFile = Annotated[Path | None, typer.Option("--junit", metavar="F", help="Write JUnit XML.")]
MarkdownFile = Annotated[
    Path | None, typer.Option("--markdown", metavar="F", help="Write a Markdown summary.")
]
ON_SERVER = {"--json": "report.json", "--junit": "junit.xml", "--markdown": "summary.md"}


def wanted_reports(
    *, json: Path | None, junit: Path | None, markdown: Path | None, but_not: Path | None = None
) -> dict[str, Path]:
    """Each file by its option. Raises InputError for one that could not be written."""
    named = {"--json": json, "--junit": junit, "--markdown": markdown}
    reports = {option: path for option, path in named.items() if path}
    for option, path in reports.items():
        require_writable(path, option, but_not=but_not)
    return reports


def write_reports(db: Database, run_id: str, reports: dict[str, Path]) -> None:
    from orchestrator.analysis.report import write_json, write_junit
    from orchestrator.analysis.report.as_markdown import write_markdown

    writers = {"--json": write_json, "--junit": write_junit, "--markdown": write_markdown}
    for option, path in reports.items():
        with writing(path, option) as stream:
            writers[option](db, run_id, stream)
