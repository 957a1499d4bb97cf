import json
from functools import partial

import numpy as np
import pytest

from presets.g711 import decode_ulaw
from tests.support.cli import rows, talkover, write_matrix
from tests.support.sockets import Served, dead_port, serving
from tests.support.stopwatch import Stopwatch, utterance


def test_real_calls_find_the_echo_at_which_an_agent_hears_itself(tmp_path):
    said = utterance((3200,))
    agent = partial(Stopwatch, said, (said,), ahead_ms=4000)
    with serving(Served(agent)) as url:
        file = write_matrix(
            tmp_path,
            url,
            scenario="silent-caller",
            cap=12,
            limits={"max_call_s": 18},
            dialogue={"ask_for_long_answer": "Go on"},
        )
        code, output = talkover(tmp_path, "margin", file, "--calls", 12, "--json", "m.json")

    assert code == 0, output
    (found,) = json.loads((tmp_path / "m.json").read_text())["margins"]
    # The agent stops once the echo of its loudest sample passes its threshold.
    peak = decode_ulaw(np.frombuffer(agent().greeting, np.uint8)).max()
    assert found["result"]["edge"] == pytest.approx(20 * np.log10(peak / agent().loud), abs=6), output
    assert "Fails with echo_loss_db below" in output
    assert "self-interrupted" in output
    stored = rows(
        tmp_path, "SELECT purpose, count(recording), count(DISTINCT worker) FROM all_calls GROUP BY 1"
    )
    assert stored == [("control", 2, 1), ("margin", 12, 1)]


def test_an_unreachable_agent_has_no_margin(tmp_path):
    with dead_port() as port:
        code, output = talkover(tmp_path, "margin", write_matrix(tmp_path, f"ws://127.0.0.1:{port}/ws"))

    assert code == 3
    assert "Nothing can be said" in output
    assert "connection refused" in output
