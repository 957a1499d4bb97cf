import subprocess

import pytest

from orchestrator.errors import InputError
from orchestrator.store.service.tokens import Scope, create_token, revoke_token, scope_of
from tests.support.cli import start, talkover


def test_a_token_is_shown_once_listed_by_name_and_revoked(tmp_path, db, db_url):
    arguments = ("token", "create", "ci", "--scope", "read", "--db", db_url)
    with start(tmp_path, *arguments, stderr=subprocess.DEVNULL) as created:
        token = created.stdout.read().strip()
    _, listed = talkover(tmp_path, "token", "list", "--db", db_url)

    assert scope_of(db, token) is Scope.READ
    assert listed.split()[:2] == ["ci", "read"]
    assert token not in listed
    assert talkover(tmp_path, "token", "revoke", "ci", "--db", db_url)[0] == 0
    assert scope_of(db, token) is None


def test_a_name_in_use_keeps_its_token_and_an_unknown_one_cannot_be_revoked(db):
    token = create_token(db, "ci", Scope.READ)

    with pytest.raises(InputError, match="already a token 'ci'"):
        create_token(db, "ci", Scope.WRITE)
    with pytest.raises(InputError, match="no token 'cj'"):
        revoke_token(db, "cj")
    assert scope_of(db, token) is Scope.READ


def test_a_name_that_could_steer_a_terminal_is_refused(tmp_path):
    code, output = talkover(tmp_path, "token", "create", "a\x1b[2J", "--scope", "write")

    assert (code, "\x1b" in output) == (2, False)
