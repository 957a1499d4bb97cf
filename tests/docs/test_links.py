import re
from itertools import pairwise
from urllib.parse import unquote, urlsplit

from tests.support.manual import PAGES, ROOT, blocks, inline, named


def anchors(page):
    """As GitHub makes them."""
    headings = (text.content for start, text in pairwise(blocks(page)) if start.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    targets = [each.attrs["href"] for each in inline(page, "link_open")]
    targets += [each.attrs["src"] for each in inline(page, "image")]
    for url in map(urlsplit, targets):
        if not url.scheme:
            yield (page.parent / unquote(url.path)).resolve() if url.path else page, unquote(url.fragment)


def test_every_link_leads_to_a_file_and_a_heading_that_exist():
    broken = [
        f"{named(page)}: {file.name}#{anchor}"
        for page in PAGES
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]

    assert broken == []


def test_the_readmes_table_leads_to_every_page():
    table = (ROOT / "README.md").read_text().partition("## Manual")[2]

    assert [name for name in map(named, PAGES[1:]) if f"]({name})" not in table] == []
