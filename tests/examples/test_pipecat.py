"""The example matrix against a real Pipecat pipeline, which we did not write."""

import shutil
import socket
import subprocess
from pathlib import Path
from statistics import median

import pytest

from tests.support.cli import rows, talkover, wait_for
from tests.support.sockets import free_port

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    if not shutil.which("uv"):
        pytest.skip("uv, which installs the Pipecat bot, is not on PATH")
    folder, port = tmp_path_factory.mktemp("pipecat"), free_port()
    matrix = (EXAMPLES / "pipecat.yaml").read_text().replace("8765", str(port))
    (folder / "pipecat.yaml").write_text(matrix + "seed: 1\nlimits: {lateness_ms: 300}\n")

    def listening():
        assert bot.poll() is None, (folder / "bot.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = ["uv", "run", "--script", EXAMPLES / "pipecat_bot.py", "--port", str(port)]
    with (folder / "bot.log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as bot:
        try:
            wait_for(listening, timeout_s=400)
            code, output = talkover(folder, "run", "pipecat.yaml")
        finally:
            bot.terminate()
    assert code == 1, output

    def select(column, where):
        factor = "call_factors f ON f.call_id = c.call_id AND f.name = 'settings.start_secs'"
        query = f"SELECT {column} FROM call_results c JOIN {factor} WHERE {where} AND {column} IS NOT NULL"
        return [value for (value,) in rows(folder, query)]

    return select


def test_stop_latency_rises_with_start_secs(results):
    quick, slow = (median(results("stop_ms", f"number_value = {secs}")) for secs in (0.1, 0.5))

    assert slow - quick > 150


def test_the_bot_interrupts_itself_at_20_db_echo_loss_and_not_at_45(results):
    assert results("failure_kind", "echo_loss_db = 20").count("self-interrupted") >= 2
    assert results("outcome", "echo_loss_db = 45").count("pass") >= 2


def test_a_longer_threshold_trades_cut_offs_for_reply_latency(results):
    hasty, patient = (results("failure_kind", f"endpointing_ms = {ms}") for ms in (200, 1400))
    soon, late = (median(results("reply_ms", f"endpointing_ms = {ms}")) for ms in (200, 1400))

    assert hasty.count("cut-off-caller") >= patient.count("cut-off-caller") + 2
    assert late - soon > 600
