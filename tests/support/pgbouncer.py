"""A throwaway PgBouncer on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
from sqlalchemy import make_url

from tests.support.cli import wait_for
from tests.support.postgres import Postgres
from tests.support.sockets import free_port


@contextmanager
def pooled(postgres: Postgres, name: str) -> Iterator[str]:
    """The URL of this database through a pool of one connection, which is lent a transaction at a time."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        pytest.skip("pgbouncer is not on PATH")
    direct, port = make_url(postgres.url(name)), free_port()
    with tempfile.TemporaryDirectory(prefix="talkover-pgbouncer-") as folder:
        Path(folder).chmod(0o755)
        (config := Path(folder, "pgbouncer.ini")).write_text(
            f"[databases]\n{name} = host=127.0.0.1 port={direct.port} "
            f"user={direct.username} password={direct.password}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n"
        )
        # It refuses to run as root.
        as_user = ["--user", "nobody"] if os.geteuid() == 0 else []
        process = subprocess.Popen([program, "--quiet", *as_user, config])
        try:
            wait_for(lambda: _listens(port), 30)
            yield direct.set(port=port).render_as_string(hide_password=False)
        finally:
            process.kill()
            process.wait()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
