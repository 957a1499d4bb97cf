"""An S3-compatible server on loopback, with one bucket."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx

from tests.support.cli import wait_for
from tests.support.sockets import free_port

BUCKET = "talkover-test"


def aws_variables(port: int) -> dict[str, str]:
    """With credentials given, nothing goes looking for any."""
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


@contextmanager
def running_s3() -> Iterator[dict[str, str]]:
    """Gives the environment that reaches it."""

    def bucket_made() -> bool:
        with suppress(httpx.TransportError):  # To load certificates for each try would take a core.
            return httpx.put(f"http://127.0.0.1:{port}/{BUCKET}", trust_env=False, verify=False).is_success
        return False

    port = free_port()
    command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(bucket_made)
            yield aws_variables(port)
        finally:
            process.kill()
