import json

import pytest

from orchestrator.errors import InputError
from orchestrator.plan.load import load_plan
from orchestrator.plan.matrix.library import load_persona, load_preset
from orchestrator.plan.placeholders import fill_route
from orchestrator.plan.planner import plan_matrix

MATRIX = """\
agent:
  name: bot
  {agent}
  routes:
    phone:
      protocol: twilio
      url: {url}
      {route}
matrix:
  scenario: interrupt
  {axes}
{top}
"""


@pytest.fixture
def write(tmp_path):
    def write(agent="", url="ws://127.0.0.1:8765/ws", route="", axes="", top="seed: 1"):
        file = tmp_path / "matrix.yaml"
        text = MATRIX.format(agent=agent, url=url, route=route, axes=axes, top=top)
        file.write_text(text, encoding="utf-8")
        return file

    return write


def last_call(file):
    return list(load_plan(file).calls())[-1]


def problems_of(file):
    with pytest.raises(InputError) as caught:
        load_plan(file)
    return caught.value.problems


def test_values_keep_their_spelling(write):
    metadata = "{id: 007, day: 2026-01-02, flag: off, sdk: 1.10, n: 3, t: 0.7, b: true, at: 12:30, h: 0x1F}"

    call = last_call(write(f"version: 1.10\n  metadata: {metadata}", route="parameters: {pin: 007, v: 2.50}"))

    assert call.agent.version == "1.10"
    assert call.route.parameters == {"pin": "007", "v": "2.50"}
    texts = {"id": "007", "day": "2026-01-02", "flag": "off", "sdk": "1.10", "at": "12:30", "h": "0x1F"}
    assert call.agent.metadata == texts | {"n": 3, "t": 0.7, "b": True}


def test_a_field_that_needs_a_number_reads_any_spelling_of_one(write):
    axes = "snr_db: 20.50\n  echo_loss_db: {min: 1e1, max: 010}\n  endpointing_ms: 3e2"

    call = last_call(write(axes=axes, top="limits: {stop_ms: 500.00}"))

    assert (call.conditions.snr_db, call.conditions.echo_loss_db) == (20.5, 10)
    assert (call.settings.endpointing_ms, call.limits.stop_ms) == (300, 500)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_reads_the_same(write, encoding):
    file = write(top="name: Zoë")
    file.write_text(file.read_text(encoding="utf-8"), encoding=encoding, newline="\r\n")

    assert load_plan(file).name == "Zoë"


def test_a_name_may_hold_a_joined_emoji(write):
    name = "\N{WOMAN}\N{ZERO WIDTH JOINER}\N{ARTIST PALETTE}"

    assert load_plan(write(top=f"version: 1.0\nname: {name}")).name == name


def test_json_may_have_tabs_and_escaped_emoji(tmp_path, matrix):
    file = tmp_path / "matrix.json"
    file.write_text(json.dumps(matrix(labels={"mood": "\N{GRINNING FACE}"}), indent="\t"))

    assert load_plan(file).labels == {"mood": "\N{GRINNING FACE}"}


def test_anchors_and_merge_keys_share_values(write):
    axes = "preset: [&a {name: a, snr_db: 5, room: office}, {snr_db: 9, <<: *a, name: b}]"

    placed = [call.conditions for call in load_plan(write(axes=axes)).calls() if call.purpose == "test"]

    assert {(c.name, c.snr_db, c.room) for c in placed} == {("a", 5, "office"), ("b", 9, "office")}


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("data", "line", "words"),
    [
        pytest.param(b"a: 1\nb: 2\na: 3\n", 3, "also on line 1", id="duplicate key"),
        pytest.param(b"a:\n\tb: 1\n", 2, "tab", id="tab"),
        pytest.param(b"a: 1\n---\nb: 2\n", 2, "second document", id="two documents"),
        pytest.param(b"a: 1\nb: [1, 2\n", 3, "from line 2", id="open bracket"),
        pytest.param("a: 1\nb:\xa02\nc: 3\n".encode(), 3, "no-break space on line 2", id="no-break space"),
        pytest.param(b"a: !include x\n", 1, "tag", id="tag"),
        pytest.param(b"a: &a [*a]\n", 1, "nested", id="alias in itself"),
        pytest.param(b"a: &a {<<: *a}\n", 1, "nested", id="merge of itself"),
        pytest.param(b"[" * 5000, 1, "nested", id="deep"),
        pytest.param(BOMB.encode(), 1, "aliases", id="alias bomb"),
        pytest.param(b"#" * 300_000, None, "256 KiB", id="huge"),
        pytest.param(b"a: \x00\n", None, "UTF-8", id="NUL"),
        pytest.param(b"a: caf\xe9\n", None, "UTF-8", id="Latin-1"),
        pytest.param(b'a: 1\nb: "\\0"\n', 2, "cannot be stored", id="escaped NUL"),
        pytest.param(b'a: "\\ud800"\n', 1, "cannot be stored", id="lone surrogate"),
        pytest.param(b'a: "\\U99999999"\n', None, "escape", id="escape past Unicode"),
        pytest.param(b"a: .nan\n", 1, "finite", id="NaN"),
        pytest.param(b"# nothing\n", None, "empty", id="empty"),
        pytest.param(b"- a\n", None, "a list", id="list"),
    ],
)
def test_a_file_that_cannot_be_read_says_where_and_why(tmp_path, data, line, words):
    file = tmp_path / "matrix.yaml"
    file.write_bytes(data)

    (problem,) = problems_of(file)

    assert (problem.file, problem.line) == (str(file), line)
    assert words in str(problem).removeprefix(str(file))


def test_variables_are_expanded_once_and_stay_text(write, monkeypatch):
    for name, value in {"PORT": "9000", "SNR": "12", "NOTE": "{secret.X} ${PORT}"}.items():
        monkeypatch.setenv(name, value)
    route = 'parameters: {note: "${NOTE}", kept: "$${PORT}"}'

    call = last_call(write(url="ws://127.0.0.1:${PORT}/ws", route=route, axes="snr_db: ${SNR}"))

    filled = fill_route(call.route, call_id="c1", secrets={}.__getitem__)
    assert (filled.url, call.conditions.snr_db) == ("ws://127.0.0.1:9000/ws", 12)
    assert filled.parameters == {"note": "{secret.X} ${PORT}", "kept": "${PORT}"}


@pytest.mark.parametrize(
    "written",
    [
        {"route": 'headers: {Authorization: "Bearer ${KEY}"}'},
        {"url": "ws://me:${KEY}@127.0.0.1/"},
        {"url": "ws://127.0.0.1/?token=${KEY}"},
        {"url": "${WHOLE_URL}"},
        {"route": 'parameters: {key: "${TALKOVER_SECRET_KEY}"}'},
    ],
)
def test_a_variable_is_refused_where_it_would_store_a_credential(write, monkeypatch, written):
    monkeypatch.setenv("KEY", "hunter2")
    monkeypatch.setenv("TALKOVER_SECRET_KEY", "hunter2")
    monkeypatch.setenv("WHOLE_URL", "ws://me:hunter2@127.0.0.1/")

    (problem,) = problems_of(write(**written))

    assert "{secret.NAME}" in problem.fix
    assert "hunter2" not in str(problem)


def test_files_are_found_beside_the_file_that_names_them_and_inlined(write, tmp_path):
    (tmp_path / "presets").mkdir()
    (tmp_path / "presets/van.yaml").write_text("extends: base.json\nsnr_db: 3\n")
    (tmp_path / "presets/base.json").write_text('{"extends": "car", "echo_loss_db": 33}')

    plan = load_plan(write(axes="preset: presets/van.yaml"))

    calls = list(plan.calls())
    changes = {"name": "van", "snr_db": 3, "echo_loss_db": 33}
    assert calls[-1].conditions == load_preset("car").draw(0).model_copy(update=changes)
    assert list(plan_matrix(json.loads(json.dumps(plan.matrix))).calls()) == calls
    assert load_preset(str(tmp_path / "presets/van.yaml")).draw(0) == calls[-1].conditions


def test_each_problem_has_its_own_file_and_line(write, tmp_path, monkeypatch):
    monkeypatch.delenv("UNSET", raising=False)
    (tmp_path / "loud.yaml").write_text("name: loud\n\nsnr_db: 900\n")
    (tmp_path / "loop.yaml").write_text("name: loop\nextends: ./loop.yaml\n")
    axes = "preset:\n    - absent.yaml\n    - loop.yaml\n    - loud.yaml"

    found = problems_of(write(axes=axes, top="repeats: ${UNSET}\nlimit: 1"))

    assert sorted((p.field, p.file, p.line) for p in found) == [
        ("limit", str(tmp_path / "matrix.yaml"), 16),
        ("matrix.preset[0]", str(tmp_path / "matrix.yaml"), 12),
        ("matrix.preset[1].extends", str(tmp_path / "loop.yaml"), 2),
        ("matrix.preset[2].snr_db", str(tmp_path / "loud.yaml"), 3),
        ("repeats", str(tmp_path / "matrix.yaml"), 15),
    ]


def test_a_given_seed_replaces_the_files(write):
    assert load_plan(write(top="seed: 1"), seed=0).seed == 0


def test_a_persona_is_loaded_alone_by_name_or_file(tmp_path):
    file = tmp_path / "fast.yaml"
    file.write_text("extends: calm\nrate: 9\n")

    assert load_persona("impatient").name == "impatient"
    with pytest.raises(InputError, match="use calm"):
        load_persona("clam")
    with pytest.raises(InputError, match=r"fast\.yaml:2: rate: 9"):
        load_persona(str(file))
