import re
from pathlib import Path

import jsonschema_rs
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from orchestrator.plan.document.reading import read_document
from orchestrator.plan.matrix.library import MODELS, built_in
from orchestrator.store.service.tokens import Scope, create_token
from tests.support.pages import site_in
from tests.support.rest import MATRIX, bearer
from tests.support.stored import FAIL, PASS, scored_run

ROOT = Path(__file__).parents[3]
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


def test_the_document_is_valid_and_says_how_each_route_is_guarded_and_refuses(lite):
    document = lite.get("/openapi.json").json()

    schemathesis.openapi.from_dict(document).validate()
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            assert ("security" in operation) == (path not in ("/healthz", "/v1/traces/{token}")), path
            assert ("requestBody" in operation) or method in ("get", "delete") or "{" in path
            refusals = [answer for status, answer in operation["responses"].items() if status >= "400"]
            schemas = {answer["content"]["application/json"]["schema"]["$ref"] for answer in refusals}
            assert schemas == {"#/components/schemas/Problems"}, path


def test_the_manual_names_every_route(lite):
    manual = (ROOT / "docs" / "reference" / "rest.md").read_text()

    for path in lite.app.openapi()["paths"]:
        assert re.sub(r".*\}|/\{.*", "", path.removesuffix("/{id}").removesuffix("/{name}")) in manual


def test_the_matrix_schema_takes_real_matrices_and_refuses_mistakes(lite):
    schema = {"$ref": "#/components/schemas/Matrix", "components": lite.app.openapi()["components"]}
    validator = jsonschema_rs.Draft202012Validator(schema)
    manual = re.search(
        r"```yaml\n(.*?)```", (ROOT / "docs" / "reference" / "matrix.md").read_text(), re.DOTALL
    )[1]
    inline = {kind: list(built_in(kind).values()) for kind in MODELS}

    for good in (MATRIX, MATRIX | {"matrix": inline}, read_document(manual.encode()).value):
        validator.validate(good)
    for wrong in ({}, {"scenario": "a", "presets": "b"}, {"scenario": "a", "bargeintype": "loud"}):
        assert not validator.is_valid(MATRIX | {"matrix": wrong})


@pytest.fixture(scope="module", params=list(GenerationMode))
def generated(request, tmp_path_factory):
    """Making requests costs far more than answering them, so both databases get the same ones."""
    with site_in(tmp_path_factory.mktemp("document")) as (client, db):
        headers = bearer(create_token(db, "fuzz", Scope.READ))
        schema = schemathesis.openapi.from_asgi("/openapi.json", client.app, headers=headers)
    schema.config.generation.update(with_security_parameters=False)
    mode, cases = request.param, []
    for operation in (each.ok() for each in schema.get_all_operations()):
        if mode is GenerationMode.POSITIVE or operation.body or operation.query:
            cases += generate(operation, mode)
    return mode, cases


def generate(operation, mode):
    """Each request, and whether it is to name something that exists."""
    cases = []

    @settings(
        max_examples=8,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy(generation_mode=mode), st.booleans())
    def keep(case, finds_something):
        cases.append((case, finds_something))

    keep()
    return cases


def test_generated_requests_get_documented_answers_and_never_a_500(api, db, monkeypatch, generated):
    monkeypatch.setenv("TALKOVER_MAX_CALLS_PER_RUN", "50")
    run_id = scored_run(db, [PASS, FAIL])
    headers = bearer(create_token(db, "fuzz", Scope.WRITE))
    (mode, cases), statuses = generated, set()

    for case, finds_something in cases:
        if finds_something and "id" in case.path_parameters:
            case.path_parameters["id"] = f"{run_id}-1" if case.path.startswith("/v1/calls") else run_id
        statuses.add(case.call_and_validate(app=api.app, headers=headers, checks=CHECKS).status_code)

    assert 401 not in statuses
    assert statuses >= ({200, 201, 404, 422} if mode is GenerationMode.POSITIVE else {422})
