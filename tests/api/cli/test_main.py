import errno

import pytest

from api.cli import main


@pytest.mark.parametrize(
    ("error", "said"),
    [(OSError(errno.ENOSPC, "No space left"), "Stopped: the disk is full"), (KeyError("bug"), "Traceback")],
)
def test_a_breakdown_of_our_own_exits_undecided_and_not_as_a_failed_gate(error, said, monkeypatch, capsys):
    def broken():
        raise error

    monkeypatch.setattr(main, "app", broken)

    with pytest.raises(SystemExit, match="3"):
        main.main()

    assert capsys.readouterr().err.startswith(said)
