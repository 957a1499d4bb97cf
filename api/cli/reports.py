"""The report files that `run` and `rescore` write."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from api.cli.output import file_option, require_writable, writing

if TYPE_CHECKING:
    from workers.context import JobContext

JsonFile = Annotated[Path | None, file_option("--json", "Write a JSON report")]
JunitFile = Annotated[Path | None, file_option("--junit", "Write JUnit XML")]
MarkdownFile = Annotated[Path | None, file_option("--markdown", "Write a Markdown summary")]
HtmlFile = Annotated[Path | None, file_option("--html", "Write a one-file report, with calls to listen to")]
ON_SERVER = {
    "--json": "report.json",
    "--junit": "junit.xml",
    "--markdown": "summary.md",
    "--html": "report.html",
}


def wanted_reports(
    *,
    json: Path | None,
    junit: Path | None,
    markdown: Path | None,
    html: Path | None,
    but_not: Path | None = None,
) -> dict[str, Path]:
    """Each file by its option. Raises InputError for one that could not be written."""
    named = {"--json": json, "--junit": junit, "--markdown": markdown, "--html": html}
    reports = {option: path for option, path in named.items() if path}
    for option, path in reports.items():
        require_writable(path, option, but_not=but_not)
    return reports


def write_reports(context: JobContext, run_id: str, reports: dict[str, Path]) -> None:
    from orchestrator.analysis.report import write_json, write_junit, write_markdown

    db, public_url = context.db, context.settings.public_url
    for option, path in reports.items():
        with writing(path, option) as stream:
            if option == "--html":
                from api.views.report import write_html  # Slow to import.

                write_html(db, context.archive, run_id, stream)
            elif option == "--json":
                write_json(db, run_id, stream)
            else:
                write = write_junit if option == "--junit" else write_markdown
                write(db, run_id, stream, public_url=public_url)
