import pytest

from tests.support import offer


def document(sent, required, given):
    def body(names, required):
        schema = {"properties": {name: {"type": "string"} for name in names}, "required": required}
        return {"content": {"application/json": {"schema": schema}}}

    operation = {"requestBody": body(sent, required), "responses": {"200": body(given, given)}}
    return list(offer.routes({"paths": {"/runs": {"post": operation}}}))


@pytest.mark.parametrize(
    ("today", "breaks"),
    [
        (document("abc", ["a"], "xy"), False),
        (document("ab", [], "x"), False),
        (document("a", ["a"], "x"), True),
        (document("ab", ["a", "b"], "x"), True),
        (document("ab", ["a"], "y"), True),
    ],
    ids=["more fields", "fewer demands", "a field gone", "a new demand", "an answer renamed"],
)
def test_only_taking_away_or_demanding_more_is_a_break(today, breaks):
    assert bool(offer.broken(document("ab", ["a"], "x"), today)) == breaks
