"""SIP software that we did not write.

baresip cannot be told to bind RTP to one address, so all of it runs in a network that has only loopback,
where one can be made. Elsewhere it runs on free ports of the machine's own loopback.
"""

import fcntl
import os
import pickle
import random
import re
import runpy
import shutil
import signal
import socket
import struct
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
import soundfile

from tests.support.cli import wait_for

PASSWORD = "correct horse"
# Each program takes several ports in a row. These lie under those that the system hands out by itself.
_BLOCK = 10
_BLOCKS = iter(random.sample(range(24_000, 32_000, _BLOCK), 800))
_BARESIP = """
sip_listen 127.0.0.1:{port}
net_interface 127.0.0.1
dns_server 127.0.0.1:{port}
audio_source aufile,{folder}/prompt.wav
audio_player aubridge,nowhere
audio_alert aubridge,nowhere
audio_path {folder}
module_path /usr/lib/baresip/modules
module g711.so
module g722.so
module aufile.so
module aubridge.so
module srtp.so
module_tmp account.so
module_app menu.so
"""
_KAMAILIO = """#!KAMAILIO
log_stderror=yes
children=1
tcp_children=1
auto_aliases=no
dns=no
rev_dns=no
listen=udp:127.0.0.1:{port}
listen=tcp:127.0.0.1:{port}
loadmodule "tm.so"
loadmodule "sl.so"
loadmodule "rr.so"
loadmodule "pv.so"
loadmodule "xlog.so"
loadmodule "siputils.so"
loadmodule "auth.so"
modparam("auth", "algorithm", "{algorithm}")
request_route {{
    if (has_totag()) {{
        if (loose_route()) {{ xlog("L_ERR", "routed $rm $fU\\n"); t_relay(); exit; }}
        if ($rm != "ACK") {{ sl_send_reply("404", "Not here"); }}
        exit;
    }}
    if (!pv_{kind}_authenticate("test", "{password}", "0")) {{ {kind}_challenge("test", "1"); exit; }}
    consume_credentials();
    loose_route();
    record_route();
    t_relay();
}}
"""


def program(name):
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    return found or pytest.skip(f"{name} is not installed")


def _free_ports():
    """The first of a block that nothing else has, by TCP or UDP."""
    for first in _BLOCKS:
        with ExitStack() as held, suppress(OSError):
            for port in range(first, first + _BLOCK):
                for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
                    held.enter_context(socket.socket(type=kind)).bind(("127.0.0.1", port))
            return first
    raise OSError("no block of ports is free")


class Peer:
    def __init__(self, process, port, log):
        self.process, self.port, self._log = process, port, log
        self.url = f"sip:agent@127.0.0.1:{port}"

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def listens(self):
        assert self.process.poll() is None, self.log
        return any(
            each.laddr.port == self.port for each in psutil.Process(self.process.pid).net_connections()
        )


@contextmanager
def _running(command, folder, port):
    with (folder / "log").open("w") as log:
        pipes = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        process = subprocess.Popen(list(map(str, command)), cwd=folder, start_new_session=True, **pipes)
    try:
        wait_for((peer := Peer(process, port, folder / "log")).listens, 30)
        yield peer
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def baresip(folder, codec, tone_hz, certificate=None):
    """Answers, and plays a tone. With a certificate it insists on SRTP, and takes TLS on the next port."""
    port, rate_hz = _free_ports(), 16000 if codec == "G722" else 8000
    tone = 0.2 * np.sin(np.arange(30 * rate_hz) * 2 * np.pi * tone_hz / rate_hz)
    soundfile.write(folder / "prompt.wav", tone, rate_hz, "PCM_16")
    config = _BARESIP.format(port=port, folder=folder)
    account = f"<sip:agent@127.0.0.1>;regint=0;answermode=auto;audio_codecs={codec}/{rate_hz}/1"
    if certificate:
        certificate.private_key_and_cert_chain_pem.write_to_path(folder / "tls.pem")
        config, account = f"sip_certificate {folder}/tls.pem{config}", f"{account};mediaenc=srtp-mand"
    (folder / "config").write_text(config)
    (folder / "accounts").write_text(f"{account}\n")
    return _running(["stdbuf", "-o0", program("baresip"), "-4", "-f", folder], folder, port)


def sipp(folder, *options):
    """Takes one call, echoes its RTP, and exits with 0 if the call went as its scenario says."""
    port = _free_ports()
    places = ["-i", "127.0.0.1", "-mi", "127.0.0.1", "-ci", "127.0.0.1", "-bind_local"]
    ports = ["-p", port, "-mp", port + 2, "-cp", port + 6]
    return _running(
        [program("sipp"), *places, *ports, "-rtp_echo", "-nostdin", "-m", 1, *options], folder, port
    )


def echoing_sipp(folder, *options):
    """SIPp's own answering scenario, without the wait for repeats at its end."""
    scenario = subprocess.run([program("sipp"), "-sd", "uas"], capture_output=True, text=True).stdout
    (folder / "uas.xml").write_text(re.sub("<timewait[^>]*>", "", scenario))
    return sipp(folder, "-sf", folder / "uas.xml", *options)


def kamailio(folder, kind, algorithm):
    """A proxy that records its route, and asks for a password with 407 (`proxy`) or 401 (`www`)."""
    port, config = _free_ports(), folder / "kamailio.cfg"
    config.write_text(_KAMAILIO.format(port=port, kind=kind, algorithm=algorithm, password=PASSWORD))
    return _running([program("kamailio"), "-DD", "-E", "-f", config, "-Y", folder, "-m", 16], folder, port)


def in_own_network(function, folder):
    """What a module's `function(folder)` gives, run in a network namespace if this user may make one."""
    for name in ("baresip", "sipp", "kamailio"):
        program(name)
    inside = ["unshare", "--map-root-user", "--net", sys.executable, "-m", __name__]
    run = partial(subprocess.run, cwd=Path(__file__).parents[2])
    # Some systems give a namespace and no rights in it, so the trial brings its loopback up.
    if not shutil.which("unshare") or run(inside, capture_output=True).returncode:
        return function(folder)
    run([*inside, function.__code__.co_filename, function.__name__, folder], check=True)
    return pickle.loads((folder / "result").read_bytes())


def _main(file=None, name=None, folder=None):
    set_interface_flags, up = 0x8914, 1
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_interface_flags, struct.pack("16sH22x", b"lo", up))
    if file:
        Path(folder, "result").write_bytes(pickle.dumps(runpy.run_path(file)[name](Path(folder))))


if __name__ == "__main__":
    _main(*sys.argv[1:])
