import pytest

from orchestrator.store.database import open_database


@pytest.fixture
def lite_db(tmp_path):
    db = open_database(f"sqlite:///{tmp_path / 'talkover.db'}")
    yield db
    db.close()
