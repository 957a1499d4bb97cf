"""Starts talkover's processes by forking one that has imported everything, which saves a second or two each.

They are real processes, with their own folder, environment and output. They are not their starter's children,
and show nothing about imports, so tests of those things use `tests.support.cli.start`.
"""

import atexit
import gc
import os
import pkgutil
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from types import SimpleNamespace

_PACKAGES = ("api", "orchestrator", "personas", "presets", "reference_agent", "scenarios", "workers")
_LIBRARIES = ("alembic.command", "psycopg", "sqlalchemy.dialects.sqlite", "scipy.signal", "scipy.stats")
_MAIN = "__main__", "workers.processes.runner"
_MOST_FILES = 8
_starting = threading.Lock()


class Forked:
    """Runs `python -m module`, and has as much of `subprocess.Popen` as talkover and its tests use."""

    def __init__(self, address, command, *, env, stdout, stderr=2, cwd=".", pass_fds=(), **_):
        with socket.socket(socket.AF_UNIX) as asking:
            asking.connect(address)
            numbers = [1, 2, *pass_fds]
            socket.send_fds(asking, [b"."], [stdout, stderr, *pass_fds])
            self._watcher = Connection(asking.detach())
        self._watcher.send((command[command.index("-m") + 1 :], Path(cwd).resolve(), env, numbers))
        self.pid, self.returncode, self._lock = self._watcher.recv(), None, threading.Lock()

    def poll(self, timeout_s=0):
        with self._lock:
            if self.returncode is None and self._watcher.poll(timeout_s):
                self.returncode = self._watcher.recv()
                self._watcher.close()
        return self.returncode

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired(str(self.pid), timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def fork(command, *, env, **options):
    """A library may read any variable as it is imported, so only talkover's own can differ between forks."""
    shared = {name: value for name, value in env.items() if not name.startswith(("TALKOVER_", "PYTEST_"))}
    with _starting:
        address = _address(frozenset(shared.items()))
    return Forked(address, command, env=env, **options)


@cache
def _address(env):
    folder = tempfile.TemporaryDirectory()
    address = f"{folder.name}/forks"
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        command = [sys.executable, "-P", __file__, str(listener.fileno())]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
        original = subprocess.Popen(command, env=dict(env), pass_fds=[listener.fileno()], **pipes)
    atexit.register(folder.cleanup)
    atexit.register(original.communicate)
    return address


def _import_everything(address):
    gc.disable()
    for package in map(import_module, _PACKAGES):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not module.name.endswith(_MAIN):
                import_module(module.name)
    for library in _LIBRARIES:
        import_module(library)
    forking = vars(subprocess) | {"Popen": partial(Forked, address)}
    sys.modules["workers.realtime.process"].subprocess = SimpleNamespace(**forking)
    gc.freeze()
    gc.enable()


def _serve(listener):
    """Returns in each new process, with its command. The original ends with the test process."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        asking, _ = listener.accept()
        if not os.fork():
            listener.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return _start(asking)
        asking.close()
    os._exit(0)


def _start(asking):
    """Forks again, and stays to tell the exit code."""
    files = socket.recv_fds(asking, 1, _MOST_FILES)[1]
    starter = Connection(asking.detach())
    command, folder, env, numbers = starter.recv()
    if pid := os.fork():
        for file in files:
            os.close(file)
        with suppress(OSError):
            starter.send(pid)
            starter.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    starter.close()
    for file, number in zip(files, numbers, strict=True):
        if number > 2:
            command[command.index(str(number))] = str(file)
        else:
            os.dup2(file, number)
            os.close(file)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    return command


if __name__ == "__main__":
    listener = socket.socket(fileno=int(sys.argv[1]))
    _import_everything(listener.getsockname())
    sys.argv = _serve(listener)
    runpy.run_module(sys.argv[0], run_name="__main__")
