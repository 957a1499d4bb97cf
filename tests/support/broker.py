"""A throwaway Redis server on loopback, which keeps nothing."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import pytest
import redis

from tests.support.cli import wait_for
from tests.support.sockets import free_port


class RedisServer:
    def __init__(self) -> None:
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url, retry=None)

    def start(self) -> None:
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self._process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        wait_for(self._answers, 30)

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self.client.connection_pool.disconnect()

    def _answers(self) -> bool:
        with suppress(redis.ConnectionError):
            return self.client.ping()
        return False


@contextmanager
def running_redis() -> Iterator[RedisServer]:
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not on PATH")
    server = RedisServer()
    server.start()
    try:
        yield server
    finally:
        server.stop()
