"""A run's results as files. Each is streamed from one moment of the database."""

from orchestrator.analysis.report.as_json import write_json
from orchestrator.analysis.report.as_junit import write_junit
from orchestrator.analysis.report.as_markdown import write_markdown

__all__ = ["write_json", "write_junit", "write_markdown"]
