"""Every matrix in the manual and in examples/ plans, and an editor finds no fault in it."""

import json

import pytest
from jsonschema_rs import validator_for
from ruamel.yaml import YAML

from orchestrator.errors import InputError
from orchestrator.plan.json_schema import for_editors
from orchestrator.plan.load import load_plan
from orchestrator.plan.matrix.library import MODELS, built_in
from tests.support.manual import PAGES, ROOT, fenced, named

SCHEMA = for_editors()
EDITOR = validator_for(SCHEMA)
ROUTE = {"protocol": "twilio", "url": "ws://127.0.0.1:8765/ws"}
LEAST = {"agent": {"name": "bot", "routes": {"phone": ROUTE}}, "matrix": {"scenario": "interrupt"}}
load = YAML(typ="safe").load


def completed(piece):
    """The matrix that a piece belongs in, if its keys say where."""
    if not isinstance(piece, dict):
        return None
    if piece.keys() <= SCHEMA["properties"].keys():
        return LEAST | piece | {key: LEAST[key] | piece.get(key, {}) for key in LEAST}
    if piece.keys() <= SCHEMA["properties"]["matrix"]["properties"].keys():
        return LEAST | {"matrix": LEAST["matrix"] | piece}
    if "protocol" in piece:
        return LEAST | {"agent": {"name": "bot", "routes": {"phone": piece}}}
    return LEAST | {"matrix": {"scenario": piece}} if "steps" in piece else None


def problems(file):
    try:
        load_plan(file)
    except InputError as error:
        return error.problems
    return ()


def in_the_manual():
    for page in PAGES:
        for number, text in enumerate(fenced(page, "yaml"), 1):
            # A piece that is indented is not valid YAML on its own.
            if not text.startswith(" ") and (matrix := completed(load(text))):
                yield pytest.param(matrix, id=f"{named(page)}-{number}")


@pytest.mark.parametrize(
    "file",
    [file for file in sorted((ROOT / "examples").glob("*.yaml")) if "agent" in load(file)],
    ids=lambda f: f.name,
)
def test_an_example_plans_and_fits_the_schema(file):
    assert load_plan(file).call_count
    EDITOR.validate(json.loads(json.dumps(load(file))))  # An editor takes every key as text.


@pytest.mark.parametrize("matrix", list(in_the_manual()))
def test_a_matrix_in_the_manual_plans_and_fits_the_schema(matrix, tmp_path, monkeypatch):
    monkeypatch.setenv("BRANCH", "main")
    (file := tmp_path / "matrix.json").write_text(json.dumps(matrix))

    # The reader's own files are not here. Any other mistake is reported along with them.
    assert [each for each in problems(file) if "No such file" not in each.cause] == []
    EDITOR.validate(matrix)


def test_every_built_in_fits_the_schema_when_written_in_place():
    EDITOR.validate(LEAST | {"matrix": {kind: list(built_in(kind).values()) for kind in MODELS}})


@pytest.mark.parametrize(
    ("protocol", "options", "fits"),
    [
        ("pcm", {"rate_hz": 48000}, True),
        ("pipecat", {"rate_hz": 48000}, False),
        ("twilio", {"rate_hz": 8000}, False),
        ("pipecat", {"rate_hz": "{settings.rate}"}, True),
        ("sip", {"codec": {"axis": "codec", "values": {"g722": "g722"}}}, True),
        ("sip", {"codec": "opus"}, False),
    ],
)
def test_the_schema_holds_a_route_to_its_own_protocols_options(protocol, options, fits):
    assert EDITOR.is_valid(completed(ROUTE | {"protocol": protocol, "options": options})) == fits
