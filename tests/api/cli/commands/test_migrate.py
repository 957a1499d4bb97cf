from tests.support.cli import talkover


def test_migrate_makes_the_views_and_is_safe_to_repeat(empty_db_url, tmp_path):
    assert talkover(tmp_path, "migrate", "--db", empty_db_url)[0] == 0
    assert talkover(tmp_path, "sql", "SELECT * FROM call_results", "--db", empty_db_url)[0] == 0
    assert talkover(tmp_path, "migrate", env={"TALKOVER_DATABASE_URL": empty_db_url})[0] == 0
    assert not (tmp_path / ".talkover").exists()
