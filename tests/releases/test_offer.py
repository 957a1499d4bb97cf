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


def test_a_further_shape_of_a_body_breaks_nothing_but_a_further_demand_of_one_shape_does():
    def taking(*shapes):
        body = {"content": {"json": {"schema": {"oneOf": [{"required": keys} for keys in shapes]}}}}
        return list(offer.routes({"paths": {"/v": {"post": {"requestBody": body, "responses": {}}}}}))

    released = taking(["a"], ["b"])

    assert offer.broken(released, taking(["a"], ["b"], ["c"])) == []
    assert offer.broken(released, taking(["a", "c"], ["b"])) == ["POST /v body json with a demands c"]
    assert "POST /v body json with b" in offer.broken(released, taking(["a"], ["c"]))


def test_a_new_protocol_may_demand_options_but_an_old_one_may_not():
    def taking(**demands):
        shapes = [
            {"properties": {"protocol": {"const": name}, "options": {"required": keys}}}
            for name, keys in demands.items()
        ]
        body = {"content": {"json": {"schema": {"anyOf": shapes}}}}
        return list(offer.routes({"paths": {"/v": {"post": {"requestBody": body, "responses": {}}}}}))

    released = taking(a=[], b=[])

    assert offer.broken(released, taking(a=[], b=[], c=["key"])) == []
    assert offer.broken(released, taking(a=["key"], b=[])) == [
        "POST /v body json.options for {'protocol': 'a'} demands key"
    ]
