"""Links to a server's pages, for use outside them. They are safe to put in Markdown."""

from urllib.parse import quote


def run_page(server_url: str, run_id: str) -> str:
    return f"{_base(server_url)}/runs/{run_id}"


def call_page(server_url: str, call_id: str) -> str:
    return f"{_base(server_url)}/calls/{call_id}"


def _base(server_url: str) -> str:
    return quote(server_url.rstrip("/"), safe=":/[]%")
