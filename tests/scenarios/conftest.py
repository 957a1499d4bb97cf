import pytest


@pytest.fixture(autouse=True)
def _no_repeated_work(each_sound_once):
    """Every call in this folder is on virtual time."""
