"""Reading served pages without a browser."""

import html
import os
import re
from contextlib import contextmanager
from unittest import mock

from orchestrator.store.db.database import open_database
from tests.support.rest import client_on

MATRIX_TEXT = """\
name: nightly
agent:
  name: clinic-bot
  routes:
    phone:
      protocol: twilio
      url: ws://127.0.0.1:8765/ws
matrix:
  scenario: interrupt
  preset: [clean, car]
"""


@contextmanager
def site_in(folder):
    """A client that follows no redirect, and its database. Nothing is dialled."""
    db = open_database(f"sqlite:///{folder / 'talkover.db'}")
    clean = {k: v for k, v in os.environ.items() if not k.startswith("TALKOVER_") or "CACHE" in k}
    try:
        with mock.patch.dict(os.environ, clean, clear=True), client_on(db, folder) as client:
            client.follow_redirects = False
            yield client, db
    finally:
        db.close()


def text_of(response, status=200):
    assert response.status_code == status, response.text
    assert response.headers["content-type"].startswith("text/html")
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", response.text)).split())


def typed_in(response):
    """What a browser would show in the page's textarea."""
    return html.unescape(re.search("<textarea[^>]*>\n?(.*)</textarea>", response.text, re.DOTALL)[1])


def form_actions(response):
    return re.findall('<form[^>]* method="post" action="([^"]*)"', response.text)
