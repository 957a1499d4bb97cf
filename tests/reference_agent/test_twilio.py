import json
from base64 import b64encode

import pytest

from reference_agent.sessions.twilio import TwilioSession
from reference_agent.settings import CallSettings, Fault
from tests.reference_agent.phone import SILENCE, start_message


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("bargeintype", "voice"),
        ("bargein", "perhaps"),
        ("endpointing_ms", "0.7"),
        ("commit_ms", "-1"),
        ("faults", "no-flush,no-such-fault"),
        ("style", "terse"),
        ("send_ahead_ms", "0"),
        ("seed", "x"),
        ("trace_url", "nowhere"),
    ],
)
def test_a_bad_parameter_closes_the_call_with_a_reason_that_names_it(resources, name, value):
    session = TwilioSession(resources)
    session.receive(start_message(**{name: value}))

    assert session.close_code == 1008
    assert session.closed.startswith(f"{name}: ")
    assert len(session.closed.encode()) <= 123


@pytest.mark.parametrize(
    "message",
    ["{", b"\xff", "[]", '{"event":"media"}', '{"event":"media","media":{"payload":"é"}}', start_message()],
)
def test_a_broken_message_closes_the_call(resources, message):
    session = TwilioSession(resources)
    session.receive(start_message())

    assert session.receive(message) == []
    assert session.close_code == 1008


def test_a_call_overrides_the_defaults_only_with_values_that_are_not_empty():
    defaults = CallSettings(faults=frozenset({Fault.NO_FLUSH}))

    settings = defaults.overridden_by({"faults": "", "endpointing_ms": "300", "call_id": "7"})

    assert settings == CallSettings(faults=defaults.faults, endpointing_ms=300)


def test_the_size_of_the_callers_messages_does_not_change_the_answer(resources):
    def answer(messages):
        session = TwilioSession(resources)
        return [reply for message in [start_message(), *messages] for reply in session.receive(message)]

    short = json.dumps({"event": "media", "media": {"payload": b64encode(b"\xff" * 100).decode()}})

    assert answer([short] * 80) == answer([SILENCE] * 50) != []
