import pytest

from orchestrator.errors import InputError
from orchestrator.plan.planner import plan_matrix


@pytest.fixture
def matrix():
    """Builds the smallest valid matrix, with the given axes, route keys, agent keys and top-level keys."""

    def build(axes=None, route=None, agent=None, **top):
        phone = {"protocol": "twilio", "url": "ws://127.0.0.1:8765/ws"} | (route or {})
        return {
            "agent": {"name": "bot", "routes": {"phone": phone}} | (agent or {}),
            "matrix": {"scenario": "interrupt"} | (axes or {}),
            "seed": 1,
        } | top

    return build


@pytest.fixture
def calls():
    """The calls of a matrix, without its control calls."""
    return lambda mapping: [call for call in plan_matrix(mapping).calls() if call.purpose == "test"]


@pytest.fixture
def problems():
    """What is wrong with a matrix, by field."""

    def find(mapping):
        with pytest.raises(InputError) as caught:
            plan_matrix(mapping)
        return {problem.field: str(problem) for problem in caught.value.problems}

    return find
