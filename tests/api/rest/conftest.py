import os

import pytest

from tests.support.rest import client_on


@pytest.fixture(autouse=True)
def _no_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("TALKOVER_")]:
        if name != "TALKOVER_CACHE_DIR":
            monkeypatch.delenv(name)


@pytest.fixture
def api(db, tmp_path):
    with client_on(db, tmp_path) as client:
        yield client


@pytest.fixture
def lite(lite_db, tmp_path):
    """For what does not depend on the kind of database."""
    with client_on(lite_db, tmp_path) as client:
        yield client
