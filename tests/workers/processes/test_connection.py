import shutil
import subprocess
from contextlib import suppress

import pytest
import trustme

from orchestrator.errors import InputError
from orchestrator.settings import Settings
from tests.support.cli import wait_for
from tests.support.sockets import free_port
from workers.processes.broker import connect, require_broker


@pytest.fixture(scope="module")
def tls_redis(tmp_path_factory):
    """Its URL, and the file of the CA behind its certificate."""
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not on PATH")
    folder, port, ca = tmp_path_factory.mktemp("redis"), free_port(), trustme.CA()
    ca.cert_pem.write_to_path(ca_file := folder / "ca.pem")
    ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(own := folder / "own.pem")
    command = ["redis-server", "--bind", "127.0.0.1", "--port", "0", "--tls-port", str(port), "--save", ""]
    command += ["--tls-cert-file", own, "--tls-key-file", own, "--tls-auth-clients", "no"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        url = f"rediss://127.0.0.1:{port}/0"
        try:
            wait_for(lambda: answers(f"{url}?ssl_ca_certs={ca_file}"), 30)
            yield url, ca_file
        finally:
            process.kill()


def answers(url):
    with suppress(InputError), connect(Settings(broker_url=url)) as redis:
        require_broker(redis)
        return True
    return False


@pytest.mark.parametrize(
    ("asked", "checks"), [("required", True), ("CERT_REQUIRED", True), ("CERT_NONE", False)]
)
def test_either_spelling_of_ssl_cert_reqs_is_taken_and_means_the_same(tls_redis, asked, checks):
    url, ca_file = tls_redis

    assert answers(f"{url}?ssl_ca_certs={ca_file}&ssl_cert_reqs={asked}")
    assert answers(f"{url}?ssl_cert_reqs={asked}") is not checks
