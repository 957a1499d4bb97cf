import pytest

from tests.support.pages import site_in


@pytest.fixture
def site(tmp_path):
    with site_in(tmp_path) as site:
        yield site
