"""The server and its command, on real sockets."""

import json
import signal
import socket
import subprocess
import sys

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.reference_agent.phone import SILENCE, start_message

COMMAND = [
    sys.executable,
    "-c",
    "import typer, api.cli.commands.agent as a; app = typer.Typer(pretty_exceptions_enable=False); "
    "app.command()(a.agent); app()",
]
pytestmark = pytest.mark.usefixtures("resources")


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_the_command_answers_calls_at_the_url_it_prints_and_hangs_up_on_a_signal(stop):
    with subprocess.Popen(
        [*COMMAND, "--port", "0"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            url = process.stdout.readline().removeprefix("Reference agent listening on ").strip()
            assert url.startswith("ws://127.0.0.1:")
            with connect(url, proxy=None) as refused:
                refused.send(start_message(bargeintype="voice"))
                with pytest.raises(ConnectionClosed, match=r"1008.*bargeintype"):
                    refused.recv(timeout=20)
            with connect(url, proxy=None, max_queue=None) as call:
                for message in [start_message(), *[SILENCE] * 25]:
                    call.send(message)
                assert [json.loads(call.recv(timeout=20))["event"] for _ in range(2)] == ["mark", "media"]

                process.send_signal(stop)

                with pytest.raises(ConnectionClosed, match="1001"):
                    [call.recv(timeout=20) for _ in range(100)]
            assert process.communicate(timeout=20) == ("", "")
            assert process.returncode == 0
        finally:
            process.kill()


def test_a_port_in_use_is_bad_input_with_a_fix():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = subprocess.run([*COMMAND, "--port", str(port)], capture_output=True, text=True, timeout=60)

    assert f"InputError: --port: port {port} is already in use. Fix: " in result.stderr


def test_an_unknown_fault_is_bad_input_that_lists_the_real_ones():
    result = subprocess.run([*COMMAND, "--fault", "no-flash"], capture_output=True, text=True, timeout=60)

    assert "InputError: --fault: 'no-flash' is unknown. Fix: use one of slow-detector" in result.stderr
