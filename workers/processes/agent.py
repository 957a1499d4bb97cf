"""Starts the agent that `agent.command` names, waits until it is ready, and always ends it."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from tempfile import TemporaryFile
from typing import IO

import psutil

from orchestrator.errors import AgentDown, InputError, Problem
from orchestrator.phrasing import printable
from orchestrator.plan.protocols import PROTOCOLS
from orchestrator.plan.protocols.base import Port
from orchestrator.spec import CallSpec, Launch, Plan, TextSpec
from workers.secrets import all_secrets, redact

GRACE_S = 5
_POLL_S = 0.1
_TAIL_LINES, _TAIL_BYTES = 40, 64_000
_CALLS_LOOKED_AT = 2000
# Its input ends when talkover does, even by SIGKILL.
_KEEPER = f'read _; kill -TERM -"$0" && sleep {GRACE_S} && kill -KILL -"$0"'


@dataclass(frozen=True)
class Agent:
    """With no process, it is one that somebody else keeps running."""

    process: subprocess.Popen[bytes] | None = None
    output: IO[bytes] | None = None

    def check(self) -> None:
        """Raises AgentDown if its command has ended."""
        if self.process is None or (code := self.process.poll()) is None:
            return
        how = f"exited with code {code}" if code >= 0 else f"was ended by signal {-code}"
        fix = "" if code else " It must stay in the foreground until talkover ends it."
        raise AgentDown(f"agent.command {how}.{fix} {self.last_output()}")

    def last_output(self) -> str:
        assert self.output
        size = os.fstat(self.output.fileno()).st_size
        tail = os.pread(self.output.fileno(), _TAIL_BYTES, max(size - _TAIL_BYTES, 0))
        lines = redact(tail.decode(errors="replace"), all_secrets()).splitlines()[-_TAIL_LINES:]
        if not lines:
            return "It printed nothing."
        return "\n".join(["The end of its output:", *(f"  {printable(line)}" for line in lines)])


@contextmanager
def started_agent(plan: Plan) -> Iterator[Agent]:
    """Starts nothing for a plan with no command. Raises AgentDown, or InputError if its ports are taken."""
    if (launch := plan.launch) is None:
        yield Agent()
        return
    ports = _ports(plan)
    if ports and all(map(_is_open, ports)):
        cause = f"something already listens on {ports[0]}, and would be called in place of this agent"
        fix = "stop it, use another port, or remove the command"
        raise InputError(Problem("agent.command", cause, fix, str(launch.file)))
    with ExitStack() as stack:
        output = stack.enter_context(TemporaryFile())
        # In a session of its own, Ctrl-C reaches talkover alone, which hangs up before the agent goes.
        process = subprocess.Popen(
            launch.command,
            shell=True,
            cwd=launch.file.parent,
            env={"PYTHONUNBUFFERED": "1", **os.environ},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        keeper = subprocess.Popen(
            ["/bin/sh", "-c", _KEEPER, str(process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        stack.enter_context(keeper)
        stack.callback(keeper.kill)
        stack.callback(_end, process)
        agent = Agent(process, output)
        _wait_until_ready(agent, ports, launch)
        yield agent


def _ports(plan: Plan) -> list[Port]:
    ports: dict[Port, None] = {}
    for call in islice(plan.calls(), _CALLS_LOOKED_AT):
        if isinstance(call, CallSpec | TextSpec):
            protocol = PROTOCOLS[call.route.protocol]
            options = protocol.options.model_validate(call.route.options)
            ports |= dict.fromkeys(protocol.ports_when_ready(call.route.url, options))
    return list(ports)


def _wait_until_ready(agent: Agent, ports: list[Port], launch: Launch) -> None:
    deadline_s = time.monotonic() + launch.timeout_s
    while ports := [port for port in ports if not _is_open(port)]:
        agent.check()
        if time.monotonic() > deadline_s:
            raise AgentDown(
                f"agent.command did not listen on {ports[0]} within {launch.timeout_s:g} s. "
                f"Fix: correct the route's url, or raise agent.start_timeout_s. {agent.last_output()}"
            )
        time.sleep(_POLL_S)


def _is_open(port: Port) -> bool:
    kind = socket.SOCK_DGRAM if port.udp else socket.SOCK_STREAM
    with suppress(socket.gaierror):
        for family, *_, address in socket.getaddrinfo(port.host, port.number, type=kind):
            with suppress(OSError), socket.socket(family, kind) as probe:
                probe.settimeout(_POLL_S)
                probe.connect(address)
                if port.udp:
                    # SIP's keep-alive. A closed port refuses it at once, and an open one may say nothing.
                    probe.send(b"\r\n\r\n")
                    with suppress(TimeoutError):
                        probe.recv(1)
                return True
    return False


def _end(process: subprocess.Popen[bytes]) -> None:
    """Its group holds the children whose parent has gone, and its descendants those that left the group."""
    family = set()
    for each in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if os.getpgid(each.pid) == process.pid:
                family |= {each, *each.children(recursive=True)}
    for number in (signal.SIGTERM, signal.SIGKILL):
        for each in family:
            with suppress(psutil.Error):
                each.send_signal(number)
        deadline_s = time.monotonic() + GRACE_S
        while (family := set(filter(_is_alive, family))) and time.monotonic() < deadline_s:
            time.sleep(_POLL_S / 5)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)  # Any that were started meanwhile.
    process.wait()


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False
