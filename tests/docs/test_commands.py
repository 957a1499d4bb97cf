"""The manual against the real command line."""

import json
import re
import shlex
from itertools import takewhile

import pytest
from typer.testing import CliRunner

from api.cli.main import app
from orchestrator.plan.matrix.library import built_in
from orchestrator.settings import Settings
from tests.support.command_tables import COMMANDS, DOC, MARKER, tables
from tests.support.manual import PAGES, ROOT, fenced, inline, named
from tests.support.stored import FAIL, PASS, scored_run

REFERENCE = DOC.read_text()
# These need no agent, server, voice, or stored run of a particular name.
SELF_CONTAINED = ("init", "plan", "schema", "explain", "sql", "token", "scenarios", "personas", "presets")


def flags(command):
    return {flag for param in command.params for flag in param.opts if flag.startswith("--")}


def command_lines(script):
    """The arguments of each `talkover` in a piece of shell."""
    for line in re.sub(r"\\\n|\n +(?=--)", " ", script).splitlines():
        if found := re.match(r"(?:[\s#$-]|run: |exec |uv run |[A-Z_]+=\S+ )*talkover (?=[a-z])(.*)", line):
            words = shlex.split(found[1], comments=True)
            yield list(takewhile(lambda word: word not in ("&", ">", "|"), words))


def split(words):
    path = next(path for path in COMMANDS if tuple(words[: len(path)]) == path)
    return COMMANDS[path], words[len(path) :]


def test_the_references_tables_are_current():
    assert REFERENCE.partition(MARKER)[2] == tables()


def test_the_reference_has_every_setting():
    source = "".join(
        file.read_text()
        for folder in ("api", "orchestrator", "workers")
        for file in (ROOT / folder).rglob("*.py")
    )
    in_source = {
        re.sub(r"(?<=SECRET_)\w*", "NAME", name) for name in re.findall(r"TALKOVER_[A-Z]\w+", source)
    }
    fields = {f"TALKOVER_{name.upper()}" for name in Settings.model_fields}

    assert (in_source | fields) - set(
        re.findall(r"`(TALKOVER_\w+)`", REFERENCE.partition("## Settings")[2])
    ) == set()


def test_every_command_line_in_the_manual_and_the_examples_parses():
    scripts = [script for page in PAGES for script in fenced(page, "sh", "console")]
    scripts += [file.read_text() for file in (ROOT / "examples").glob("*.y*ml")]
    lines = [words for script in scripts for words in command_lines(script)]

    assert len(lines) > 30
    for command, arguments in map(split, lines):
        command.make_context(command.name, arguments)


def test_every_command_named_in_a_sentence_exists_with_its_flags():
    spans = [(named(page), each.content) for page in PAGES for each in inline(page, "code_inline")]
    wrong = []
    for page, text in ((page, text) for page, text in spans if re.match("talkover [a-z]", text)):
        meant = [command for path, command in COMMANDS.items() if path[0] == text.split()[1]]
        if not any(set(re.findall(r"--[a-z-]+", text)) <= flags(command) for command in meant):
            wrong.append((page, text))

    assert wrong == []


def self_contained(page):
    lines = (words for script in fenced(page, "sh", "console") for words in command_lines(script))
    return [words for words in lines if words[0] in SELF_CONTAINED]


@pytest.mark.parametrize("page", [*filter(self_contained, PAGES)], ids=named)
@pytest.mark.parametrize("db_url", ["sqlite"], indirect=True)
def test_a_pages_commands_that_need_no_agent_run_in_order(page, db, db_url, tmp_path, monkeypatch):
    scored_run(db, [PASS, FAIL])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TALKOVER_DATABASE_URL", db_url)

    for words in self_contained(page):
        assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0, words


@pytest.mark.parametrize("page", [page for page in PAGES if fenced(page, "sql")], ids=named)
def test_every_query_runs(page, db, db_url):
    for query in fenced(page, "sql"):
        result = CliRunner().invoke(
            app, ["sql", "--db", db_url, "--json", "-", "--", query], catch_exceptions=False
        )

        assert isinstance(json.loads(result.stdout), list)


def test_the_readme_counts_what_is_built_in():
    readme = (ROOT / "README.md").read_text()

    for kind in ("scenario", "persona", "preset"):
        assert set(re.findall(rf"(\d+) {kind}s", readme)) == {str(len(built_in(kind)))}
