"""A real `talkover serve`."""

import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.cli import start


@dataclass(frozen=True)
class Server:
    url: str
    process: subprocess.Popen
    log: Path


@contextmanager
def serve(folder, env=None, *, args=("--port", 0)):
    """Serves from `folder`, and adds its log to serve.log there."""
    log = Path(folder) / "serve.log"
    with log.open("a") as errors, start(folder, "serve", *args, env=env, stderr=errors) as process:
        try:
            ready = process.stdout.readline()
            assert "http://" in ready, ready + log.read_text()
            yield Server(ready.split()[-1], process, log)
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()
