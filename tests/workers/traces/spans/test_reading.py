"""From spans to events on the audio's clock, and from there to each reply's timing."""

from dataclasses import replace

import pytest

from orchestrator.store.evidence import spans, traces
from orchestrator.store.evidence.spans import CallSpans
from scenarios.checks.traced.latency import time_replies
from scenarios.script.model import Limits, Rules
from scenarios.timeline.hearing import Hearing
from scenarios.timeline.model import Timeline
from tests.support.spans import START_MS, pipecat_call, span
from tests.support.staged import Staged
from tests.support.stored import ready_run, take
from workers.traces.spans.placing import placed_events, with_spans
from workers.traces.spans.reading import read_events

LINE_ENDS_MS, REPLY_MS = 5000, 6650
PLANTED = {"endpoint-to-token": 700, "token-to-audio": 250, "total-silence": REPLY_MS - LINE_ENDS_MS}
ARGUMENTS = {"id": "007"}


def call(reply_ms=REPLY_MS):
    timeline = Staged("replies", {"do": "take-turn", "say": "Book me in"}, length_ms=9000)
    return (
        timeline.agent(400, 2400).caller(4000, LINE_ENDS_MS, intent="turn").agent(reply_ms, reply_ms + 1000)
    )


def in_order(found):
    return tuple(sorted(found, key=lambda each: each.start_ms))


def place(found, *, skew_ms=0, problem=None, timeline=None):
    known = CallSpans(in_order(found), problem, START_MS - skew_ms)
    return placed_events(known, Hearing((timeline or call()).recording(), -45))


def timed(events, timeline=None):
    staged = timeline or call()
    heard = Timeline(replace(staged.recording(), trace=events), staged.script, Rules(Limits()))
    return {verdict.check: verdict.value for verdict in time_replies(heard)}


def of_type(found, kind):
    return [event for event in read_events(in_order(found))[0] if event.type == kind]


def livekit_call(*, prefix="lk.pii.", llm_ms=5650, ttft_s=0.65):
    turn, reply = (
        span("user_turn", 4000, 5640, {f"{prefix}user_transcript": "Book me in"}),
        span("agent_turn", 5650, 8000),
    )
    items = [
        {"type": "message", "role": "assistant", "content": ["Hel"], "interrupted": True},
        {"type": "function_call", "name": "look_up"},
        {"type": "message", "role": "user", "content": ["Book me in"]},
    ]
    content = {f"{prefix}chat_ctx": {"items": items}, f"{prefix}response.text": "Sure"}
    node = span("llm_node", llm_ms, 6500, {"lk.response.ttft": ttft_s, **content}, parent=reply)
    request = {"gen_ai.operation.name": "chat", "gen_ai.response.time_to_first_chunk": 0.1}
    tool = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "book",
        "lk.function_tool.name": "book",
    }
    return [
        span("agent_speaking", 300, 2300),
        *(turn, span("eou_wait", 5000, 5600, {"lk.eou.outcome": "committed"}, parent=turn)),
        *(reply, node, span("llm_request", llm_ms + 5, 6500, request, parent=node)),
        span("agent_speaking", 6550, 7600, parent=reply),
        span(
            "function_tool", 7000, 7100, {**tool, f"{prefix}function_tool.arguments": ARGUMENTS}, parent=reply
        ),
        span("agent_session", 0, 9000),
    ]


@pytest.mark.parametrize("skew_ms", [0, 1500, -2000, 3_600_000])
@pytest.mark.parametrize("made", [pipecat_call, livekit_call])
def test_planted_delays_are_measured_whatever_the_agents_clock_says(made, skew_ms):
    events, doubt = place(made(), skew_ms=skew_ms)

    assert doubt is None
    assert timed(events) == pytest.approx(PLANTED, abs=10)
    # A clock that is placed by the audio is late by the 100 ms that the sound took to come.
    (endpoint,) = (event for event in events if event.type == "endpoint")
    assert endpoint.time_ms == pytest.approx(5700 if skew_ms else 5600, abs=10)


def test_a_recorded_greeting_with_no_span_does_not_displace_a_right_clock():
    assert timed(place(pipecat_call()[1:])[0]) == pytest.approx(PLANTED, abs=10)


@pytest.mark.parametrize("made", [pipecat_call, livekit_call, lambda: livekit_call(prefix="lk.")])
def test_what_was_heard_remembered_and_said_is_read_once(made):
    (history,) = of_type(made(), "history")

    assert [(each.text, each.final) for each in of_type(made(), "transcript")] == [("Book me in", True)]
    assert (history.messages[-1].role, history.messages[-1].text) == ("user", "Book me in")
    assert all(message.interrupted for message in history.messages[:-1])
    assert [each.text for each in of_type(made(), "prompt_started")][-1] == "Sure"


@pytest.mark.parametrize(("made", "unmarked"), [(pipecat_call, None), (livekit_call, False)])
def test_only_a_source_that_marks_cut_turns_says_that_a_turn_was_not_cut(made, unmarked):
    assert of_type(made(), "history")[0].messages[-1].interrupted is unmarked


def test_livekit_with_content_withheld_is_still_timed():
    found = livekit_call(prefix="withheld.")

    assert timed(place(found)[0]) == pytest.approx(PLANTED, abs=10)
    assert not of_type(found, "transcript")


def test_a_token_generated_ahead_of_the_endpoint_costs_no_time():
    measured = timed(place(livekit_call(llm_ms=5100, ttft_s=0.2))[0])

    assert (measured["endpoint-to-token"], measured["token-to-audio"]) == pytest.approx((0, 950), abs=0.01)


def test_a_livekit_tool_counts_once_though_it_has_both_kinds_of_attribute():
    assert [(each.name, each.arguments) for each in of_type(livekit_call(), "tool_call")] == [
        ("book", ARGUMENTS)
    ]


@pytest.mark.parametrize(
    "message",
    [
        {"tool_calls": [{"id": "a", "function": {"name": "book", "arguments": '{"id": "007"}'}}]},
        {"content": [{"type": "tool_use", "id": "a", "name": "book", "input": ARGUMENTS}]},
        {"parts": [{"function_call": {"name": "book", "args": ARGUMENTS}}]},
    ],
)
def test_a_pipecat_tool_is_read_from_the_next_request_and_its_wait_counts_toward_the_token(message):
    greeting, stt, _, *rest = pipecat_call()
    told = {"input": [{"role": "assistant", **message}], "output": "Sure", "metrics.ttfb": 0.2}
    requests = span("llm", 5600, 5900, {"metrics.ttfb": 0.2}), span("llm", 6100, 6600, told)
    found = [greeting, stt, *requests, span("llm", 8000, 8500, told), *rest]

    (tool,) = of_type(found, "tool_call")

    assert (tool.name, tool.arguments, tool.unix_ms) == ("book", ARGUMENTS, START_MS + 5900)
    assert timed(place(found)[0]) == pytest.approx(PLANTED, abs=10)


def genai_call():
    said = [{"role": "user", "parts": [{"type": "text", "content": "Book me in"}]}]
    chat = {"gen_ai.input.messages": said, "gen_ai.response.time_to_first_chunk": 0.7}
    tool = {"gen_ai.tool.name": "book", "gen_ai.tool.call.arguments": ARGUMENTS}
    return [
        span("chat a-model", 5600, 6500, {"gen_ai.operation.name": "chat", **chat}),
        span("execute_tool book", 7000, 7100, {"gen_ai.operation.name": "execute_tool", **tool}),
    ]


def test_genai_spans_give_the_token_the_history_and_tools_but_no_audio():
    events, _ = place(genai_call())

    assert timed(events) == pytest.approx({"endpoint-to-token": 700, "total-silence": 1650}, abs=10)
    assert [(each.name, each.arguments) for each in events if each.type == "tool_call"] == [
        ("book", ARGUMENTS)
    ]
    assert of_type(genai_call(), "history")[0].messages[0].text == "Book me in"


def test_genai_spans_on_a_wrong_clock_are_set_aside():
    events, doubt = place(genai_call(), skew_ms=60_000)

    assert not events
    assert "do not fit the call's audio" in doubt


@pytest.mark.parametrize(
    ("found", "problem", "why"),
    [
        (pipecat_call()[:-1], None, "conversation"),
        ([*pipecat_call(), span("llm", 8000, 8300, {"metrics.ttfb": 0.2})], None, "may be a tool call"),
        (pipecat_call() * 2, None, "2 conversation spans"),
        (pipecat_call(), "an export was refused", "refused"),
    ],
)
def test_if_spans_may_be_missing_they_time_replies_but_judge_no_words(found, problem, why):
    events, doubt = place(found, problem=problem)

    assert why in doubt
    assert {event.type for event in events} == {"endpoint", "first_token", "first_audio"}


@pytest.mark.parametrize(
    "value", ["", "[{", "null", "[1, {}]", '[{"role": [], "content": 5}]', True, -1, 1e300]
)
def test_an_attribute_that_makes_no_sense_gives_no_event(value):
    keys = "input", "metrics.ttfb", "lk.pii.chat_ctx", "lk.response.ttft", "gen_ai.input.messages"
    for made in (pipecat_call, livekit_call, genai_call):
        odd = dict.fromkeys((*keys, "gen_ai.response.time_to_first_chunk"), value)
        found = [replace(each, attributes=each.attributes | odd) for each in made()]

        assert not of_type(found, "history") + of_type(found, "first_token")


def test_a_filler_before_any_token_gives_only_the_silence():
    timeline = call(reply_ms=5800).says(5600, "endpoint").says(5700, "first_audio").says(5900, "first_token")

    assert timed(timeline.recording().trace, timeline) == pytest.approx({"total-silence": 800}, abs=10)


def test_spans_add_only_the_kinds_of_event_that_the_trace_lacks_and_are_kept_once(db):
    run_id = ready_run(db, 1)
    attempt_id = take(db)[0].attempt_id
    traces.open_trace(db, attempt_id, run_id, max_call_s=60)
    spans.add_spans(db, [replace(each, attempt_id=attempt_id) for each in pipecat_call()], grace_s=0)
    recording = call().says(5300, "transcript", text="Its own").recording()

    traced, _ = [with_spans(db, attempt_id, recording, -45) for _ in range(2)][-1]

    assert [event.text for event in traced.trace if event.type == "transcript"] == ["Its own"]
    with db.read() as connection:
        posted = traces.read_trace(connection, attempt_id)
    assert posted.from_spans == tuple(event for event in traced.trace if event.type != "transcript")
    assert len(posted.from_spans) == 7
    assert not posted.events


@pytest.mark.parametrize(
    ("has_metrics", "attributes", "expected_ms"),
    [(True, {}, [8250]), (True, {"tts.interrupted": True}, []), (False, {}, [])],
)
def test_a_pipecat_voice_with_no_ttfb_gave_its_audio_as_its_span_ended(has_metrics, attributes, expected_ms):
    *_, llm, _, turn, root = pipecat_call()
    found = [*[llm] * has_metrics, turn, root, span("tts", 8000, 8250, attributes)]

    assert [each.unix_ms - START_MS for each in of_type(found, "first_audio")] == expected_ms


def test_a_pipecat_reply_that_the_hang_up_cut_short_is_timed_by_its_turn():
    greeting, stt, llm, _, _, root = pipecat_call()
    # The caller's speech ended at 5,000 ms, and the first audio came at 6,550.
    turn = span("turn", 4000, 6800, {"turn.user_bot_latency_seconds": 1.55})
    stt = replace(stt, attributes=stt.attributes | {"metrics.ttfb": 0.4})
    found = [greeting, turn, root, *(replace(each, parent_id=turn.span_id) for each in (stt, llm))]

    assert timed(place(found)[0]) == pytest.approx(PLANTED, abs=10)
    assert [each.text for each in of_type(found, "prompt_started")] == ["Hello", "Sure"]
