"""A real `talkover serve`."""

import os
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from tests.support.cli import start_preloaded
from tests.support.preloaded import Forked


@dataclass(frozen=True)
class Server:
    url: str
    process: Forked
    stdout: TextIO
    log: Path


@contextmanager
def serve(folder, env=None, *, args=("--port", 0)):
    """Serves from `folder`, and adds its log to serve.log there."""
    log, (ours, theirs) = Path(folder) / "serve.log", os.pipe()
    with log.open("a") as errors, os.fdopen(theirs, "w") as written:
        process = start_preloaded(folder, "serve", *args, env=env, stdout=written, stderr=errors)
    with os.fdopen(ours) as stdout:
        try:
            ready = stdout.readline()
            assert "http://" in ready, ready + log.read_text()
            yield Server(ready.split()[-1], process, stdout, log)
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()
