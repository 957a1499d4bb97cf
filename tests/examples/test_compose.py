"""docker-compose.yml, as Compose itself reads it, with its commands run as plain processes on loopback."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.support.broker import running_redis
from tests.support.cli import start, talkover, wait_for
from tests.support.sockets import free_port

ROOT = Path(__file__).parents[2]
TOKEN = {"TALKOVER_TOKEN": "a-token-of-some-length"}


@pytest.fixture(scope="module")
def services():
    if not shutil.which("docker-compose"):
        pytest.skip("docker-compose is not on PATH")
    environment = {"PATH": os.environ["PATH"], **TOKEN}
    resolved = subprocess.run(["docker-compose", "config"], cwd=ROOT, env=environment, capture_output=True)
    assert resolved.returncode == 0, resolved.stderr
    return YAML(typ="safe").load(resolved.stdout)["services"]


def test_every_lasting_service_has_a_health_check_and_none_is_root(services):
    assert {name for name, each in services.items() if "healthcheck" not in each} == {"migrate"}
    assert {each.get("user") for each in services.values() if "build" not in each} == {"postgres", "redis"}
    assert "\nUSER 10001\n" in (ROOT / "Dockerfile").read_text()


def test_its_commands_become_healthy_and_pass_the_example(services, postgres, tmp_path):
    with ExitStack() as stack:
        settings = services["api"]["environment"]
        api_port, agent_port = str(free_port()), str(free_port())
        here = {
            settings["TALKOVER_DATABASE_URL"]: postgres.url(stack.enter_context(postgres.database())),
            settings["TALKOVER_BROKER_URL"]: stack.enter_context(running_redis()).url,
            "0.0.0.0": "127.0.0.1",
            "8000": api_port,
            "8765": agent_port,
            "5060": "0",
        }

        def local(text):
            if text in here:
                return here[text]
            return text.replace(":8000", f":{api_port}").replace("8765", agent_port)

        def environment(name):
            written = services[name].get("environment") or {}
            return {
                key: local(value).replace("agent", "127.0.0.1") if "HOSTS" in key else local(value)
                for key, value in written.items()
            }

        def healthy(name):
            _, program, *arguments = map(local, services[name]["healthcheck"]["test"])
            command = [Path(sys.executable).with_name(program), *arguments]
            env = os.environ | environment(name)
            return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True).returncode == 0

        assert talkover(tmp_path, *services["migrate"]["command"][1:], env=environment("migrate"))[0] == 0
        lasting = ["api", "worker", "agent"]
        assert not any(map(healthy, lasting))
        for name in lasting:
            arguments = map(local, services[name]["command"][1:])
            log = stack.enter_context((tmp_path / f"{name}.log").open("w"))
            stack.callback(
                stack.enter_context(start(tmp_path, *arguments, env=environment(name), stdout=log)).terminate
            )
        for name in lasting:
            wait_for(lambda name=name: healthy(name), timeout_s=300, every_s=3)
        example = (
            (ROOT / "examples/compose.yaml").read_text().replace("agent:8765", f"127.0.0.1:{agent_port}")
        )
        (tmp_path / "compose.yaml").write_text(
            example + "seed: 1\nlimits: {lateness_ms: 1000, stop_ms: 1500}\n"
        )

        code, output = talkover(
            tmp_path, "run", "compose.yaml", "--server", f"http://127.0.0.1:{api_port}", env=TOKEN
        )

    assert code == 0, output
