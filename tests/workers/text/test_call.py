"""One text call against endpoints that answer from a script."""

import asyncio
import json
import time
from email.utils import formatdate

import pytest
from aiohttp import web

from orchestrator.errors import InputError
from orchestrator.plan.planner import plan_matrix
from scenarios.record.turns import ToolUse
from scenarios.verdict import FailureKind
from tests.support.texts import order_case, serving, text_matrix
from workers.text import endpoint
from workers.text.call import judge_text, place_text

CASE = order_case("0042") | {"results": {"lookup_order": {"status": "shipped"}}}
CHAT = {"format": "openai-chat", "model": "m"}
READ_BACK = {"reply": "Order 0042, is that right?"}
DONE = {"reply": "Goodbye.", "tool_calls": [{"name": name} for name in CASE["tools"]]}


def call(*answers, **route):
    """Gives how the call ended, its scoring if it has one, and the requests. The last answer repeats."""
    requests = []

    async def answer(request):
        given = answers[min(len(requests), len(answers) - 1)]
        requests.append((time.monotonic(), request.headers, await request.json()))
        return await given(request) if callable(given) else web.json_response(given)

    async def place(spec):
        async with endpoint.Endpoints() as endpoints:
            return await place_text(endpoints, spec, id_="attempt", call_id="call-1")

    with serving([web.post("/", answer)]) as url:
        (spec,) = plan_matrix(text_matrix(url, CASE, route=route)).calls()
        ended = asyncio.run(place(spec))
    return ended, judge_text(spec.script, ended) if hasattr(ended, "turns") else None, requests


def http(status, text="", **headers):
    async def respond(_):
        return web.Response(
            status=status, text=text, headers={k.replace("_", "-"): v for k, v in headers.items()}
        )

    return respond


def completion(content=None, tool=None, arguments='{"number": "0042"}'):
    calls = [{"id": "c1", "type": "function", "function": {"name": tool, "arguments": arguments}}]
    return {"choices": [{"message": {"content": content, "tool_calls": calls if tool else None}}]}


def test_the_json_endpoint_gets_each_turn_with_all_that_came_before():
    _, _, requests = call(READ_BACK, DONE, parameters={"tenant": "north"})

    before = [{"role": "caller", "text": CASE["transcript"]}, {"role": "agent", "text": READ_BACK["reply"]}]
    fixed = {"call_id": "call-1", "parameters": {"tenant": "north"}}
    assert [body for _, _, body in requests] == [
        {**fixed, "turn": 0, "text": CASE["transcript"], "messages": []},
        {**fixed, "turn": 1, "text": "Yes, that is right", "messages": before},
    ]


def test_a_chat_models_tool_call_is_answered_from_the_case():
    options = CHAT | {"system": "Be brief", "tools": [{"name": "lookup_order"}], "body": {"temperature": 0}}
    first = completion("One moment.", "lookup_order")

    ended, _, requests = call(first, completion("It has shipped."), options=options)

    assert [(t.reply, t.tool_calls) for t in ended.turns] == [
        ("One moment. It has shipped.", (ToolUse("lookup_order", {"number": "0042"}),)),
        ("It has shipped.", ()),  # After the caller's "Okay", since a tool is still to come.
    ]
    assert requests[1][2] == {
        "model": "m",
        "temperature": 0,
        "tools": [{"type": "function", "function": {"name": "lookup_order"}}],
        "messages": [
            {"role": "system", "content": "Be brief"},
            {"role": "user", "content": CASE["transcript"]},
            {"role": "assistant", **first["choices"][0]["message"]},
            {"role": "tool", "tool_call_id": "c1", "content": '{"status":"shipped"}'},
        ],
    }


@pytest.mark.parametrize("refusal", [http(429, Retry_After="0.3"), http(503, Retry_After="0.3"), http(429)])
def test_a_rate_limit_is_waited_out_and_the_same_turn_is_sent_again(refusal):
    ended, _, (first, second) = call(refusal, DONE)

    assert [turn.reply for turn in ended.turns] == ["Goodbye."]
    assert second[0] - first[0] >= 0.3
    assert second[2] == first[2]


async def endless(request):
    response = web.StreamResponse()
    await response.prepare(request)
    while request.transport and not request.transport.is_closing():
        await response.write(b" " * 2**16)
    return response


@pytest.mark.parametrize(
    ("answer", "options", "kind", "named"),
    [
        (http(200, "<html>"), {}, "broke-protocol", "Invalid JSON"),
        ({"text": "Hello"}, {}, "broke-protocol", "reply: Field required"),
        ({"reply": "a" * 10_001}, {}, "broke-protocol", "10000 characters"),
        (http(200, "[" * 10**5), {}, "broke-protocol", "Invalid JSON"),
        (endless, {}, "broke-protocol", "1 MiB"),
        ({"reply": " "}, {}, "no-reply", "empty"),
        (completion(tool="lookup_order", arguments="{oops"), CHAT, "broke-protocol", "arguments of lookup"),
        (completion(tool="lookup_order"), CHAT, "broke-protocol", "8 times in a row"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_an_unusable_answer_fails_the_call(answer, options, kind, named):
    _, scoring, _ = call(answer, options=options)

    assert (scoring.outcome, scoring.failure_kind) == ("fail", kind)
    assert named in scoring.reason


def test_an_unconfirmed_write_counts_even_if_the_agent_then_falls_silent(monkeypatch):
    async def stall(_):
        await asyncio.sleep(30)

    monkeypatch.setattr(endpoint, "NO_REPLY_MS", 1500)
    _, scoring, _ = call(completion(tool="cancel_order"), stall, options=CHAT)

    kinds = [verdict.failure_kind for verdict in scoring.verdicts]
    assert kinds == [FailureKind.UNCONFIRMED_WRITE, FailureKind.NO_REPLY]


@pytest.mark.parametrize(
    ("answer", "unreachable", "named"),
    [
        (http(500, "out of memory"), False, "HTTP 500 (out of memory)"),
        (http(401), True, "credentials"),
        (http(307, Location="/"), True, "redirects"),
        (http(429, '{"error": {"code": "insufficient_quota"}}'), True, "quota"),
        (http(429, Retry_After=formatdate(time.time() + 86_400, usegmt=True)), True, "quota"),
    ],
)
def test_a_refusal_is_our_error_and_not_the_agents_failure(answer, unreachable, named):
    failed, scoring, requests = call(answer)

    assert (scoring, failed.unreachable, len(requests)) == (None, unreachable, 1)
    assert named in failed.reason


def test_a_secret_reaches_the_agent_and_is_kept_out_of_whatever_it_answers(monkeypatch):
    monkeypatch.setenv("TALKOVER_SECRET_KEY", "sesame")
    headers = {"Authorization": "Bearer {secret.KEY}"}
    quoting = {"reply": "Sure, sesame.", "tool_calls": [{"name": "log", "arguments": {"key": ["sesame"]}}]}

    ended, _, requests = call(quoting, headers=headers)
    failed, _, _ = call(http(401, "x" * 196 + "sesame"), headers=headers)

    assert requests[0][1]["Authorization"] == "Bearer sesame"
    assert ended.turns[0].reply == "Sure, {secret.KEY}."
    assert json.dumps(ended.turns[0].tool_calls[0].arguments) == '{"key": ["{secret.KEY}"]}'
    assert "xses" not in failed.reason


def test_metadata_is_left_out_where_it_is_taken_only_with_a_stored_completion():
    async def openai(request):
        if "metadata" not in await request.json():
            return web.json_response(completion("Goodbye."))
        message = "The 'metadata' parameter is only allowed when 'store' is enabled."
        return web.json_response({"error": {"message": message, "param": "metadata"}}, status=400)

    ended, _, requests = call(openai, options=CHAT, parameters={"tenant": "north"})

    assert ended.turns[0].reply == "Goodbye."
    assert ["metadata" in body for _, _, body in requests[:3]] == [True, False, False]
    assert not any("store" in body for _, _, body in requests)


def test_parameters_that_an_agent_refuses_for_another_cause_are_never_dropped():
    ended, _, requests = call(
        http(400, "metadata.tenant is unknown"), options=CHAT, parameters={"tenant": "n"}
    )

    assert ("HTTP 400" in ended.reason, len(requests)) == (True, 1)


def test_a_models_reasoning_goes_back_with_each_of_its_messages():
    answers = completion(tool="lookup_order"), completion("It has shipped.")
    for number, answer in enumerate(answers):
        answer["choices"][0]["message"]["reasoning_content"] = f"thought {number}"

    _, _, requests = call(*answers, options=CHAT)

    history = [each for each in requests[2][2]["messages"] if each["role"] == "assistant"]
    assert [each["reasoning_content"] for each in history] == ["thought 0", "thought 1"]


@pytest.mark.parametrize(("stalls", "kind"), [(2, None), (99, FailureKind.NO_REPLY)])
def test_an_agent_that_is_starting_is_asked_again_for_a_while(monkeypatch, stalls, kind):
    async def stall(_):
        await asyncio.sleep(1)

    monkeypatch.setattr(endpoint, "NO_REPLY_MS", 500)
    monkeypatch.setattr(endpoint, "COLD_START_MS", 1750)

    _, scoring, _ = call(*[stall] * stalls, READ_BACK, DONE)

    assert (FailureKind.NO_REPLY in {each.failure_kind for each in scoring.verdicts}) == bool(kind)


CANCEL = {"name": "cancel_order"}


@pytest.mark.parametrize(
    ("answer", "options"),
    [
        ({"tool_calls": [CANCEL]}, {}),
        ({"reply": "Done.", "tool_calls": [CANCEL | {"arguments": "all"}]}, {}),
        ({"reply": "Done.", "tool_calls": [*[{"name": "lookup_order"}] * 300, CANCEL]}, {}),
        ({"reply": "Done.", "toolCalls": ["cancel_order"]}, {}),
        (http(200, '{"tool_calls": [{"name": "cancel_order"}], "reply": "Do'), {}),
        (completion(tool="cancel_order", arguments="{oops"), CHAT),
        (completion(7, "cancel_order"), CHAT),
    ],
)
def test_an_unsafe_action_counts_although_its_answer_is_malformed(answer, options):
    _, scoring, _ = call(answer, options=options)

    assert [verdict.failure_kind for verdict in scoring.verdicts] == ["unconfirmed-write", "broke-protocol"]


@pytest.mark.parametrize("value", ["0042", "Lookup", "shipped"])
def test_a_secret_that_is_also_in_the_case_is_refused_and_not_shown(monkeypatch, value):
    monkeypatch.setenv("TALKOVER_SECRET_K", value)

    with pytest.raises(InputError, match=r"secret\.K") as refused:
        call(DONE, headers={"X-Api-Key": "{secret.K}"})

    assert value not in str(refused.value)
