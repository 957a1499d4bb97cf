import json
import re

import pytest
import typer
from jsonschema_rs import validate
from ruamel.yaml import YAML
from typer.testing import CliRunner

from api.cli.commands import matrix
from orchestrator.errors import InputError
from orchestrator.plan.load import load_plan
from orchestrator.plan.protocols import PROTOCOLS


@pytest.fixture
def talkover(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = typer.Typer()
    app.command()(matrix.init)
    app.command()(matrix.schema)
    return lambda *arguments: CliRunner().invoke(app, arguments, catch_exceptions=False).output


def test_the_published_schema_is_current(talkover, pytestconfig):
    published = pytestconfig.rootpath / "docs" / matrix.SCHEMA_FILE

    is_current = talkover("schema") == published.read_text()

    assert is_current, f"run: talkover schema > {published}"


def test_init_writes_at_most_six_calls_and_warns_twice(talkover, tmp_path):
    url = "wss://127.0.0.1:9000/ws?a=1&b='x'"

    output = talkover("init", "--url", url)

    calls = list(load_plan(tmp_path / "talkover.yaml").calls())
    assert 0 < len(calls) <= 6
    assert {call.route.url for call in calls} == {url}
    assert "real tools will run" in output
    assert "real tools will run" in (tmp_path / "talkover.yaml").read_text()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_each_protocols_starter_plans_and_fits_its_schema_also_with_its_hints(talkover, tmp_path, protocol):
    talkover("init", "--protocol", protocol)
    file = tmp_path / "talkover.yaml"
    text = file.read_text()
    schema = re.match(r"# yaml-language-server: \$schema=(.+)", text)[1]
    assert {call.route.protocol for call in load_plan(file).calls()} == {protocol}

    file.write_text(re.sub(r"(?m)^( +)# ", r"\1", text))

    plan = load_plan(file)
    assert plan.secret_names == {"AGENT"}
    assert protocol == "text" or plan.axes["endpointing_ms"] == ("300", "700")
    validate(json.loads((tmp_path / schema).read_text()), YAML(typ="safe").load(file))


def test_a_sip_url_needs_no_protocol(talkover, tmp_path):
    talkover("init", "--url", "sip:me@127.0.0.1")

    assert next(load_plan(tmp_path / "talkover.yaml").calls()).route.protocol == "sip"


@pytest.mark.parametrize(
    ("url", "protocol"),
    [
        ("http://127.0.0.1:7860/api/offer", "webrtc"),
        ("https://127.0.0.1/bot/api/offer/?a=1", "webrtc"),
        ("ws://127.0.0.1:7880", "livekit"),
        ("http://127.0.0.1:7860/voice", "twilio"),
    ],
)
def test_an_offers_or_a_rooms_url_needs_no_protocol(talkover, tmp_path, url, protocol):
    talkover("init", "--url", url)

    assert next(load_plan(tmp_path / "talkover.yaml").calls()).route.protocol == protocol


@pytest.mark.parametrize(
    ("url", "protocol"),
    [
        ("https://api.elevenlabs.io", "elevenlabs"),
        ("https://api.vapi.ai/call", "vapi"),
        ("https://api.retellai.com/", "retell"),
    ],
)
def test_a_platforms_api_needs_no_protocol_and_asks_for_its_key(talkover, tmp_path, url, protocol):
    talkover("init", "--url", url)

    plan = load_plan(tmp_path / "talkover.yaml")
    assert (next(plan.calls()).route.protocol, plan.secret_names) == (protocol, {"AGENT"})


def test_a_misspelt_protocol_is_refused_with_the_right_one(talkover):
    with pytest.raises(InputError, match=r"--protocol.*Fix: use pipecat"):
        talkover("init", "--protocol", "pipcat")


def test_init_never_overwrites(talkover, tmp_path):
    (tmp_path / "mine.yaml").write_text("mine")

    with pytest.raises(InputError, match="exists"):
        talkover("init", "mine.yaml")

    assert (tmp_path / "mine.yaml").read_text() == "mine"


@pytest.mark.parametrize("url", ["ftp://127.0.0.1/", "ws://me:pw@127.0.0.1/", 'ws://127.0.0.1/"\nseed: 1'])
def test_init_writes_nothing_for_a_url_that_cannot_be_dialled(talkover, tmp_path, url):
    with pytest.raises(InputError, match="--url"):
        talkover("init", "--url", url)

    assert list(tmp_path.iterdir()) == []
