import pytest

from tests.support.cli import rows, talkover


@pytest.mark.alone
def test_the_demo_finds_the_echo_fault_only_where_there_is_echo(tmp_path):
    code, output = talkover(tmp_path, "demo")

    assert code == 0, output
    assert "echo_loss_db at most" in output.partition("\nCauses\n")[2]
    report = tmp_path / ".talkover" / "demo.html"
    assert f"\nTo see and hear the calls, open {report.resolve()}\n" in output
    assert b"Play the failing moment" in report.read_bytes()
    cells = rows(tmp_path, "SELECT DISTINCT persona, preset, bargeintype, endpointing_ms FROM call_results")
    assert len(cells) == (4 + 2) * 4
    faulty = rows(
        tmp_path, "SELECT DISTINCT preset FROM call_results WHERE failure_kind = 'self-interrupted'"
    )
    assert {("speakerphone",)} <= set(faulty) <= {("speakerphone",), ("car",)}
