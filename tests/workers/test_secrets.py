import html
import json
import string
from base64 import b64encode
from urllib.parse import quote, quote_plus, unquote_plus

import orjson
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from yarl import URL

from orchestrator.store.schema.columns import without_queries
from workers.secrets import CUT_CHARS, redact

# Each is a real encoder's, so that the test does not share the product's idea of them.
SENT = {
    "header": lambda text: text,
    "query": lambda text: quote(text, safe=""),
    "path": quote,
    "form": quote_plus,
    "lower-case escapes": lambda text: "".join(
        each if each.isascii() and each.isalnum() else "".join(f"%{byte:02x}" for byte in each.encode())
        for each in text
    ),
    "aiohttp": lambda text: URL(f"http://agent/?k={quote(text, safe='')}").raw_query_string[2:],
    "read as a form": lambda text: text if "%" in text else unquote_plus(text),
    "json": lambda text: json.dumps(text)[1:-1],
    "read as latin-1": lambda text: text.encode().decode("latin-1"),
}
QUOTED = {
    "as it is": lambda text: text,
    "json": lambda text: json.dumps(text)[1:-1],
    "utf-8 json": lambda text: orjson.dumps(text).decode()[1:-1],
    "php's json": lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
    "repr": lambda text: repr(text)[1:-1],
    "bytes": lambda text: repr(text.encode())[2:-1],
    "html": html.escape,
    "in a url": lambda text: quote(text, safe=""),
}
CORE = string.ascii_letters + string.digits
values = st.builds(
    "{}{}{}".format,
    st.text(CORE, min_size=4, max_size=4),
    st.text(CORE + 3 * "/+= " + string.punctuation + "é€😀", max_size=24),
    st.text(CORE, min_size=4, max_size=4),
)
seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)


@seeded
@given(values)
@example("aB3/x+Yz9Qw7Lm==")
def test_a_secret_is_removed_however_it_was_sent_and_quoted(value):
    for sent, send in SENT.items():
        for quoted, say in QUOTED.items():
            text = f"refused <{say(send(value))}>, sorry"

            assert redact(text, {"K": value}) == "refused <{secret.K}>, sorry", (sent, quoted)


@seeded
@given(values, st.text(CORE, max_size=5))
def test_a_secret_is_removed_from_basic_authentication(value, user):
    header = b64encode(f"{user}:{value}".encode()).decode()

    before, after = redact(header, {"K": value}).split("{secret.K}")

    # What is left spells the user, and at most four bits at each end of the secret.
    assert len(before) <= -(-8 * len(f"{user}:") // 6)
    assert len(after.rstrip("=")) <= 1


@seeded
@given(st.text(CORE + "/+=", min_size=40, max_size=200), st.integers(CUT_CHARS, 39))
def test_a_secret_that_was_cut_short_is_removed(value, kept_chars):
    assert redact(f"bad key '{quote(value[:kept_chars], safe='')}'", {"K": value}) == "bad key '{secret.K}'"


def test_a_secret_that_holds_another_is_removed_whole_and_other_text_stays():
    secrets = {"A": "hunter2", "B": "my-hunter2-key", "C": "secret"}

    assert redact("my-hunter2-key, hunter2, hunter3", secrets) == "{secret.B}, {secret.A}, hunter3"


@pytest.mark.parametrize(
    ("reason", "kept"),
    [
        ("cannot reach ws://a/ws?id=7&x={secret.K}: refused", "cannot reach ws://a/ws: refused"),
        ("HTTP 401 (unauthorised: /text?token=aB3/x%2BY==). Fix", "HTTP 401 (unauthorised: /text). Fix"),
        ("at 'https://a.example/p?opaque', twice", "at 'https://a.example/p', twice"),
        ("at sip:a@b?X-Key=1 it broke", "at sip:a@b it broke"),
        ("it said 'Yes and/or no?' and 'Why? x=1'", "it said 'Yes and/or no?' and 'Why? x=1'"),
    ],
)
def test_a_reason_loses_its_queries_and_keeps_its_questions(reason, kept):
    assert without_queries(reason) == kept
