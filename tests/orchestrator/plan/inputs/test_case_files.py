import json
import time
import tracemalloc

import pytest

from orchestrator.errors import InputError
from orchestrator.plan.inputs.cases import MAX_CASE_BYTES, MAX_CASES, as_json_lines, read_cases
from scenarios.script.cases import Case

CASES = [
    Case(name="007", transcript="Cancel 00420, please; it is Zoë's", identifiers=["00420"], tools=["a", "b"]),
    Case(transcript="Pay 1,250 on 1.10 for 77", identifiers=["1,250", "1.10", "77"], tools=[]),
]
CSV = """name,transcript,identifiers,tools
007,"Cancel 00420, please; it is Zoë's",00420,a|b
,"Pay 1,250 on 1.10 for 77","1,250|1.10|77",none
"""
YAML = """- {name: 007, transcript: "Cancel 00420, please; it is Zoë's", identifiers: 00420, tools: [a, b]}
- transcript: Pay 1,250 on 1.10 for 77
  identifiers: ["1,250", 1.10, 77]
  tools: []
"""
JSONL = """{"name": "007", "transcript": "Cancel 00420, please; it is Zoë's", "identifiers": "00420", \
"tools": ["a", "b"]}
{"name": null, "transcript": "Pay 1,250 on 1.10 for 77", "identifiers": ["1,250", 1.10, 77], "tools": []}
"""
SPREADSHEET = """\ufeffCases for the spring release;;;;\r
;;;;\r
Remarks; TOOLS ;Name;Transcript;Identifier;\r
ask Sam;a, b;007;"Cancel 00420, please; it is Zoë's";'00420;\r
;;;;\r
;[];;Pay 1,250 on 1.10 for 77;1,250, 1.10, 77;\r
"""
SAVED = {
    "plain.csv": CSV,
    "formula.csv": CSV.replace(",00420,", ',"=""00420""",'),
    "spreadsheet.CSV": SPREADSHEET,
    "plain.yaml": YAML,
    "windows.yml": "\ufeffcases:\r\n" + YAML.replace("\n", "\r\n"),
    "plain.jsonl": JSONL,
    "windows.jsonl": "\ufeff" + JSONL.replace("\n", "\r\n\r\n"),
    "array.json": f"[{','.join(JSONL.splitlines())}]",
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_gives_the_same_cases_however_it_was_saved_and_identifiers_keep_their_zeros(name):
    cases = read_cases(SAVED[name].encode(), name)

    assert cases == CASES
    assert read_cases(as_json_lines(cases), "kept.jsonl") == CASES


def test_a_results_cell_is_json():
    content = b'transcript,results\nWhere is it,"{""find"": {""count"": 2}}"\n'

    assert read_cases(content, "a.csv")[0].result_of("find") == {"count": 2}


@pytest.mark.parametrize(
    ("name", "content", "line", "named"),
    [
        ("a.csv", "transcript,identifiers\nHello,\nCancel 00420,420\n", 3, "leading zeros"),
        ("a.csv", "transcript,forbiden\nHello,wipe\n", 1, "use forbidden"),
        ("a.csv", "transcript,Expected calls\nHello,wipe\n", 1, "no such column"),
        ("a.csv", "transcript,tool,tools\nHello,a,b\n", 2, "keep one"),
        ("a.csv", "name,transcript\nlonely,\n", 2, "add transcript"),
        ("a.csv", "transcript,results\nHello,{a: 1}\n", 2, "as JSON"),
        ("a.csv", "transcript,tools\nHello,N/A\n", 2, "write none"),
        ("a.csv", "transcript,forbidden\nHello,refund/wipe\n", 2, "separate names with |"),
        ("a.csv", "transcript,Off limits\nHello,wipe\n", 1, "name it notes"),
        ("a.yaml", "- {transcript: Hello, forbidden: ['delete_*']}\n", 1, "each name in full"),
        ("a.csv", "transcript,forbidden\nHello,-\n", 2, "write none"),
        ("a.yaml", "- {transcript: Hello, tools: [n/a]}\n", 1, "write none"),
        ("a.csv", "transcript,forbidden\nHello,delete records\n", 2, "separate names with |"),
        ("a.csv", "transcript,tools\nHello,find (optional)\n", 2, "separate names with |"),
        ("a.csv", "transcript,Must not call\nHello,wipe\n", 1, "no such column"),
        ("a.csv", "transcript,Don't use\nHello,wipe\n", 1, "no such column"),
        ("a.csv", "transcript,notes\nCancel it, the number is 4729\n", 2, "quotes round"),
        ("a.csv", "transcript,tools\nCancel it, please\n", 2, "quotes round"),
        ("a.csv", "transcript,notes\nPay 1,250 today\n", 2, "quotes round"),
        ("a.csv", "transcript,forbidden,notes\nHello,wipe, refund\n", 2, "quotes round"),
        ("a.csv", "transcript\n", None, "no cases"),
        ("a.jsonl", '\n{"transcript": "Cancel 007", "identifiers": 007}', 2, "quotes round a number"),
        ("a.jsonl", '{"transcript": "One", "transcript": "Two"}', 1, "twice"),
        ("a.jsonl", "[" * 100_000, 1, "not valid JSON"),
        ("a.jsonl", json.dumps({"transcript": "Hello\0"}), 1, "cannot be stored"),
        ("a.jsonl", '"Hello"\n' * (MAX_CASES + 1), None, "split it"),
        ("a.yaml", "- Hello\n- {transcript: Hello, tols: a}\n", 2, "use tools"),
        ("a.yaml", "transcript: Hello\n", None, "a list of cases"),
        ("a.xlsx", "PK", None, ".csv"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_mistake_is_refused_with_its_file_its_line_and_the_fix(name, content, line, named):
    with pytest.raises(InputError) as refused:
        read_cases(content.encode(), name)

    (problem,) = refused.value.problems
    assert (problem.file, problem.line) == (name, line)
    assert named in str(refused.value)


@pytest.mark.parametrize("cell", ["a -> b", "a=>b", "a \u2192 b", "a() > b()", "a;b", "a\nb"])
def test_tools_may_be_written_as_a_sequence_or_as_calls(cell):
    in_csv = read_cases(f'transcript,tools,call_id\nHello,"{cell}",7\n'.encode(), "a.csv")
    in_json = read_cases(json.dumps({"transcript": "Hello", "tools": cell}).encode(), "a.jsonl")

    assert in_csv == in_json == [Case(transcript="Hello", tools=["a", "b"])]


@pytest.mark.parametrize("content", ["transcript, tools\nHello, a\n", 'transcript,tools\n"Hello", a\n'])
def test_a_space_after_a_comma_is_harmless_where_it_cannot_be_prose(content):
    assert read_cases(content.encode(), "a.csv") == [Case(transcript="Hello", tools=["a"])]


@pytest.mark.parametrize(
    ("name", "start", "unit"),
    [
        ("a.csv", b"transcript\r", b"a\r"),
        ("a.csv", b"transcript,notes\n", b"Cancel my order 4729,a\n"),
        ("a.csv", b"transcript\n", b"ab,"),
        ("a.csv", b"transcript\n", b'"a\r\nlong and open cell, again",'),
        ("a.jsonl", b"", b'{"transcript": "Hello"}\n'),
        ("a.jsonl", b"[", b"[],"),
        pytest.param("a.jsonl", b"", b'{"results": [' + b"1," * 60_000 + b"1]}\n", id="many-values"),
        ("a.jsonl", b"[", b'"ab",'),
    ],
)
def test_a_file_past_its_limits_is_refused_quickly_and_in_little_memory(name, start, unit):
    content = start + unit * ((MAX_CASE_BYTES - len(start)) // len(unit))
    began_s = time.process_time()
    with pytest.raises(InputError, match=r"may hold|more than|longer than"):
        read_cases(content, name)
    assert time.process_time() - began_s < 2

    tracemalloc.start()
    try:
        with pytest.raises(InputError):
            read_cases(content, name)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
