import copy
import json
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from orchestrator.errors import InputError, Problem
from orchestrator.plan.document.reading import read_document
from orchestrator.plan.load import load_for_server, load_plan
from orchestrator.service.submit import check_entry, check_settings, plan_submission
from orchestrator.settings import Settings
from orchestrator.store.calls.runs import create_run
from orchestrator.store.db.database import open_database
from orchestrator.store.service.library import delete_entry, get_entry, list_entries, put_entry

ROUTE = {"protocol": "twilio", "url": "ws://127.0.0.1:8765/ws"}
GRID = {"settings.a": list(range(1000)), "settings.b": list(range(250))}
SENDS_GRID = {"parameters": {"a": "{settings.a}", "b": "{settings.b}"}}


def matrix(axes=None, route=None, agent=None, **top):
    routes = {"phone": ROUTE | (route or {})}
    return {
        "agent": {"name": "bot", "routes": routes} | (agent or {}),
        "matrix": {"scenario": "interrupt"} | (axes or {}),
    } | top


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    db = open_database(f"sqlite:///{tmp_path_factory.mktemp('db')}/talkover.db")
    yield db
    db.close()


def submit(db, body, hosts=None):
    return plan_submission(db, Settings(allowed_hosts=hosts), body)


def refusal(db, body, hosts=None):
    with pytest.raises(InputError) as caught:
        submit(db, body, hosts)
    return str(caught.value)


def store(db, kind, name, **body):
    return put_entry(db, kind, name, check_entry(db, kind, name, body))


def test_entries_are_stored_replaced_listed_and_deleted_by_kind(db):
    assert store(db, "preset", "van", snr_db=5)
    assert not store(db, "preset", "van", snr_db=6)
    assert store(db, "persona", "van")
    store(db, "preset", "bus")

    assert get_entry(db, "preset", "van") == {"name": "van", "snr_db": 6}
    assert list(list_entries(db, "preset")) == ["bus", "van"]
    assert (delete_entry(db, "preset", "van"), delete_entry(db, "preset", "van")) == (True, False)
    assert (get_entry(db, "preset", "van"), get_entry(db, "persona", "van")) == (None, {"name": "van"})


def test_stored_entries_serve_as_names_and_bases_and_are_suggested(db):
    store(db, "preset", "van", extends="car", snr_db=5)
    store(db, "preset", "lorry", extends="van", echo_loss_db=7)

    plan = submit(db, matrix({"preset": ["lorry", {"name": "mine", "extends": "van", "room": "office"}]}))

    paths = [call.conditions for call in plan.calls() if call.purpose == "test"]
    assert {(p.name, p.room, p.snr_db, p.echo_loss_db) for p in paths} == {
        ("lorry", "car", 5, 7),
        ("mine", "office", 5, 20),
    }
    assert "use lorry" in refusal(db, matrix({"preset": "lory"}))
    delete_entry(db, "preset", "van")
    assert "matrix.preset.extends: there is no preset 'van'" in refusal(db, matrix({"preset": "lorry"}))


@pytest.mark.parametrize(
    ("kind", "name", "body", "expected"),
    [
        ("preset", "car", {}, "is built in"),
        ("scenario", "control", {"extends": "interrupt"}, "is built in"),
        ("preset", "van.yaml", {}, "for a file"),
        ("preset", "a\nb", {}, "cannot be a name"),
        ("preset", "van", [], "is a mapping"),
        ("preset", "van", {"name": "bus"}, "differs from 'van'"),
        ("preset", "van", {"snr": 5}, "snr: there is no such key"),
        ("preset", "van", {"extends": "van"}, "circle"),
        ("persona", "me", {"extends": "other.yaml"}, "is a file"),
    ],
)
def test_a_bad_entry_is_refused(empty, kind, name, body, expected):
    with pytest.raises(InputError, match=expected):
        check_entry(empty, kind, name, body)


def test_a_circle_of_entries_is_refused_when_stored_and_when_a_race_has_stored_it(db):
    store(db, "preset", "a")
    store(db, "preset", "b", extends="a")
    with pytest.raises(InputError, match="'a' extends 'b' extends 'a'"):
        store(db, "preset", "a", extends="b")

    put_entry(db, "preset", "a", {"name": "a", "extends": "b"})

    assert "'b' extends 'a' extends 'b'" in refusal(db, matrix({"preset": "b"}))


def test_a_chain_of_stored_entries_may_be_eight_long_in_any_order_of_use(db):
    names = [f"p{number}" for number in range(1, 10)]
    for base, name in zip(["car", *names], names[:8], strict=False):
        store(db, "preset", name, extends=base)
    with pytest.raises(InputError, match="more than 8 deep"):
        store(db, "preset", "p9", extends="p8")
    put_entry(db, "preset", "p9", {"name": "p9", "extends": "p8"})

    for order in (1, -1):
        assert submit(db, matrix({"preset": names[:8][::order]})).call_count == 8
        assert refusal(db, matrix({"preset": names[::order]})).count("more than 8 deep") == 1


def test_a_submission_reads_no_file_and_no_variable(empty, tmp_path, monkeypatch):
    monkeypatch.setenv("PLANTED", "value")
    file = tmp_path / "van.yaml"
    file.write_text("snr_db: 5")

    for preset in (str(file), {"name": "mine", "extends": str(file)}):
        assert "`talkover run --server`" in refusal(empty, matrix({"preset": preset}))
    assert "only by the command line" in refusal(empty, matrix(route={"parameters": {"p": "${PLANTED}"}}))
    assert submit(empty, matrix(labels={"l": "${PLANTED}"})).labels == {"l": "${PLANTED}"}


def test_what_the_client_sends_plans_as_the_file_does(empty, tmp_path, monkeypatch):
    monkeypatch.setenv("BUILD", "007")
    (tmp_path / "van.yaml").write_text("extends: car\nsnr_db: 5.50\n")
    (tmp_path / "m.yaml").write_text(
        "agent:\n  name: bot\n  version: 1.10\n  metadata: {b: '${BUILD}', t: '$${BUILD}', n: 1e-07}\n"
        "  routes: {r: {protocol: twilio, url: 'ws://127.0.0.1/', parameters: {p: '$${BUILD}'}}}\n"
        "matrix: {scenario: interrupt, preset: van.yaml}\nseed: 3\n"
    )

    sent, _ = load_for_server(tmp_path / "m.yaml")
    calls = list(submit(empty, read_document(json.dumps(sent).encode()).value).calls())

    assert calls == list(load_plan(tmp_path / "m.yaml").calls())
    assert (calls[-1].agent.version, calls[-1].conditions.snr_db) == ("1.10", 5.5)


def test_the_servers_problems_get_the_clients_files_and_lines(tmp_path):
    (tmp_path / "van.yaml").write_text("snr_db: 5\nextends: known-to-the-server\n")
    (tmp_path / "m.yaml").write_text("matrix:\n  preset: [van.yaml]\n")
    _, locate = load_for_server(tmp_path / "m.yaml")
    fields = ("matrix.preset[0].extends", "matrix.scenario", "Authorization")

    located = locate(InputError(*(Problem(field, "cause", "fix", line=9) for field in fields)))

    places = [(str(tmp_path / "van.yaml"), 2), (str(tmp_path / "m.yaml"), 1), (None, None)]
    assert [(problem.file, problem.line) for problem in located.problems] == places


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("matrix: {preset: gone.yaml}", "cannot read"),
        ("seed: .nan", "not a finite number"),
        ("- a", "a matrix is a mapping"),
        ("webhook: {secret: '${HOME}'}", "would be stored"),
        ("webhook: {url: 'https://ci.test/?token=${HOME}'}", "would be stored"),
    ],
)
def test_the_client_refuses_what_it_cannot_send(tmp_path, written, expected):
    (tmp_path / "m.yaml").write_text(written)

    with pytest.raises(InputError, match=rf"m\.yaml.*{expected}"):
        load_for_server(tmp_path / "m.yaml")


def test_every_combination_of_axes_in_a_host_is_checked_but_not_an_excluded_one(empty):
    axes, route = (
        {"settings.a": ["a", "b"], "settings.b": [1, 2]},
        {"url": "ws://{settings.a}{settings.b}.test"},
    )
    hosts = "a1.test, a2.test, b1.test"

    assert "add b2.test:80 to TALKOVER_ALLOWED_HOSTS" in refusal(empty, matrix(axes, route), hosts)
    without = matrix(axes, route, exclude=[{"settings.a": "b", "settings.b": 2}])
    assert submit(empty, without, hosts).call_count == 3


def test_a_host_is_checked_when_an_empty_value_moves_it(empty):
    body = matrix(
        {"settings.a": "", "settings.b": ["localhost", "x.test"]}, {"url": "ws:/{settings.a}/{settings.b}"}
    )

    assert "x.test:80" in refusal(empty, body)


def test_a_host_header_is_checked_for_each_value(empty):
    body = matrix({"settings.a": ["localhost", "x.test"]}, {"headers": {"host": "{settings.a}"}})

    assert "headers.host: the service may not connect to x.test:80" in refusal(empty, body)


def test_a_secret_is_held_only_to_the_hosts_that_it_would_meet(empty, monkeypatch):
    monkeypatch.setenv("TALKOVER_HOSTS_FOR_SECRET_A", "a.test")
    monkeypatch.setenv("TALKOVER_HOSTS_FOR_SECRET_B", "b.test")

    def sending(axis):
        key = {"axis": axis, "values": {"a": "{secret.A}", "b": "{secret.B}"}}
        route = {"url": "ws://{settings.host}.test", "parameters": {"key": key}}
        return matrix({"settings.host": ["a", "b"], axis: ["a", "b"]}, route)

    assert submit(empty, sending("settings.host"), "*").call_count == 2
    crossed = re.findall(r"add (\S+) to \w+_(.)\b", refusal(empty, sending("settings.key"), "*"))
    assert sorted(crossed) == [("a.test:80", "B"), ("b.test:80", "A")]


@pytest.mark.parametrize(
    ("webhook", "expected"),
    [
        ({"url": "https://ci.test/"}, "webhook.secret: this is required"),
        ({"url": "ws://ci.test/", "secret": "A"}, "does not start with http:// or https://"),
        ({"url": "https://me:hunter2@ci.test/", "secret": "A"}, "takes no credential"),
        ({"url": "https://ci.test/{secret.A}", "secret": "A"}, "takes no credential"),
        ({"url": "https://ci.test/", "secret": "hunter2!"}, "does not name a secret"),
        ({"url": "https://ci.test/", "secret": "TALKOVER_SECRET_A"}, "write NAME alone"),
        ({"url": "https://other.test/", "secret": "A"}, "other.test:443 to TALKOVER_ALLOWED_HOSTS"),
        ({"url": "https://ci.test/", "secret": "A"}, "ci.test:443 to TALKOVER_HOSTS_FOR_SECRET_A"),
    ],
)
def test_a_bad_webhook_is_refused_without_quoting_a_credential(empty, webhook, expected):
    said = refusal(empty, matrix(webhook=webhook), "127.0.0.1, ci.test")

    assert expected in said
    assert "hunter2" not in said


def test_the_limit_on_calls_is_a_setting(empty, monkeypatch):
    assert submit(empty, matrix(repeats=250_000)).call_count == 250_000
    assert "250,001 calls, and a run may have 250,000" in refusal(empty, matrix(repeats=250_001))
    monkeypatch.setenv("TALKOVER_MAX_CALLS_PER_RUN", "3")
    assert "4 calls, and a run may have 3" in refusal(empty, matrix(repeats=4))
    monkeypatch.setenv("TALKOVER_MAX_CALLS_PER_RUN", "many")
    with pytest.raises(InputError, match="TALKOVER_MAX_CALLS_PER_RUN"):
        check_settings(Settings())


_LONG = {"name": "long", "check": "replies", "steps": [{"do": "take-turn", "say": ["x" * 500] * 20}] * 20}
_PERSONAS = [{"name": f"p{number}", "cut_in_ms": 200 + number} for number in range(1000)]
_TOO_MUCH = {
    "500,000 cells": matrix(GRID | {"bargein": [True, False]}, exclude=[{"settings.a": list(range(999))}]),
    "at most 50 items": matrix(agent={"routes": dict.fromkeys(map(str, range(5000)), ROUTE)}),
    "more than 50 axes": matrix({f"settings.s{number}": 1 for number in range(5000)}),
    "at most 1,000 cells": matrix(exclude=[{"persona": "calm"}] * 1001),
    "1,000 combinations": matrix(GRID, {"url": "ws://h{settings.a}-{settings.b}.test/"}),
    "more than 50 secrets": matrix(route={"headers": {f"h{n}": f"{{secret.S{n}}}" for n in range(51)}}),
    "filled in, this is longer": matrix({"settings.a": "x" * 9000}, {"headers": {"h": "{settings.a}" * 800}}),
    "share is the routes": matrix(GRID, SENDS_GRID | {"headers": {"h": "x" * 9000}}),
    "share is the combinations of settings": matrix(GRID | {"settings.c": "x" * 9000}, SENDS_GRID),
    "share is the scenarios": matrix({"scenario": _LONG, "persona": _PERSONAS}),
    "share is the names": matrix({"preset": {"name": "\N{CAT}" * 200}}, repeats=250_000),
    "with `extends` and stored entries": matrix(
        {"scenario": [{"name": "a", "extends": {"name": "b", "extends": _LONG}}] * 3}
    ),
}


@pytest.mark.parametrize("expected", _TOO_MUCH)
def test_a_small_matrix_that_would_take_much_to_expand_is_refused(empty, expected):
    assert expected in refusal(empty, _TOO_MUCH[expected])


def test_every_call_of_the_largest_run_may_have_its_own_settings(empty):
    assert submit(empty, matrix(GRID, SENDS_GRID)).call_count == 250_000


_RICH = matrix(
    {
        "scenario": [
            "hesitation",
            {"name": "s", "check": "stop", "steps": [{"do": "cut-in", "say": "Wait"}]},
        ],
        "persona": {"name": "p", "extends": "calm", "rate": 1.2},
        "preset": ["clean", {"name": "q", "extends": "car", "snr_db": {"min": 1, "max": 9}}],
        "noise": [["pink", "road"], "none"],
        "echo_loss_db": [10, 20],
        "bargeintype": ["speech", "hotword"],
        "endpointing_ms": 300,
        "settings.a": "localhost",
    },
    {
        "url": "ws://{settings.a}:9/{echo_loss_db}?c={call_id}",
        "headers": {"Host": "{settings.a}", "Key": "{secret.A}"},
        "parameters": {"b": {"axis": "bargeintype", "values": {"speech": "{endpointing_s}", "hotword": "h"}}},
    },
    {"version": "1", "metadata": {"m": 1}, "dialogue": {"hotwords": ["operator"]}, "max_concurrent_calls": 2},
    exclude=[{"noise": "none", "echo_loss_db": [10]}],
    labels={"l": "x"},
    limits={"stop_ms": 800},
    gate={"min_pass_rate": 0.9, "max_rate": {"self-interrupted": 0}},
    webhook={"url": "http://localhost/hook", "secret": "A"},
    seed=1,
)


def _places(value, steps=()):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for step, item in items:
        yield (*steps, step)
        yield from _places(item, (*steps, step))


_WORDS = st.sampled_from(
    [
        *sorted({step for steps in _places(_RICH) for step in steps if isinstance(step, str)}),
        *("", "car", "1e99", "nan", "2.0", "{noise}", "{{a}}", "{0}", "ws://[", "ws://\xe9/", "a.yaml", "\0"),
    ]
)
_ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | _WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_WORDS, inner, max_size=3),
    max_leaves=4,
)


def test_the_matrix_that_the_next_test_damages_is_valid(empty):
    assert submit(empty, _RICH).call_count == 24


@settings(
    derandomize=True, max_examples=800, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
@given(st.sampled_from(list(_places(_RICH))), _ANYTHING, st.none() | _WORDS)
def test_any_damage_to_a_matrix_gives_a_run_or_an_input_error(empty, steps, value, new_key):
    parent = body = copy.deepcopy(_RICH)
    for step in steps[:-1]:
        parent = parent[step]
    parent[new_key if new_key and isinstance(parent, dict) else steps[-1]] = value

    try:
        plan = submit(empty, body)
    except InputError as error:
        problems = error.problems
    else:
        assert create_run(empty, plan)
        return
    assert problems
    assert all(problem.cause and problem.fix and str(problem).encode() for problem in problems)
