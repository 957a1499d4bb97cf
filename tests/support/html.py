"""Reads a page as a tree, to ask what a browser would show."""

from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

_VOID = ("meta", "link", "input", "br")


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tree = TreeBuilder()

    def handle_starttag(self, tag, attrs):
        self.tree.start(tag, {name: value or "" for name, value in attrs})
        if tag in _VOID:
            self.tree.end(tag)

    def handle_endtag(self, tag):
        self.tree.end(tag)

    def handle_data(self, data):
        self.tree.data(data)


def read_page(client, path):
    response = client.get(path)
    assert response.status_code == 200, response.text
    parser = _Parser()
    parser.feed(response.text)
    return parser.tree.close()


def text_of(element):
    return " ".join("".join(element.itertext()).split())


def part(page, id_):
    return page.find(f".//*[@id='{id_}']")


def rows_of(element):
    return [[*map(text_of, row)] for row in element.findall(".//tbody/tr")]
