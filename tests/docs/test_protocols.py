"""The manual against the protocols that a route can name."""

import pytest

from orchestrator.plan.protocols import PROTOCOLS
from tests.support.option_tables import PAGES, current


def test_every_audio_protocol_has_a_page():
    assert {name for names in PAGES.values() for name in names} == PROTOCOLS.keys() - {"text"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_table_of_options_is_current(page):
    assert page.read_text("utf-8") == current(page), "Fix: run tests.support.option_tables"
