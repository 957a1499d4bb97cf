"""The README and docs/, as a Markdown parser reads them."""

from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def named(page):
    """Pages in different folders share a file name."""
    return page.relative_to(ROOT).as_posix()


@cache
def blocks(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def fenced(page, *languages):
    return [block.content for block in blocks(page) if block.type == "fence" and block.info in languages]


def inline(page, kind):
    return [token for block in blocks(page) for token in block.children or () if token.type == kind]
