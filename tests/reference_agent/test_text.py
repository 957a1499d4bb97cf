"""The agent in writing: judged by the real caller and checks, and over HTTP."""

import asyncio
import json
from pathlib import Path

import pytest
from aiohttp import test_utils, web
from ruamel.yaml import YAML

from reference_agent.receptionist.desk import answer
from reference_agent.settings import Fault
from reference_agent.text import text_routes
from scenarios.language.perturbations import PERTURBATIONS
from scenarios.record.turns import ToolUse, Turn
from scenarios.script.cases import Case
from scenarios.script.model import Dialogue, Scenario
from scenarios.text_call import next_turn, score_text
from tests.support.staged import result

ROOT = Path(__file__).parents[2]
CASES = {"misheard-request": "cases", "spoken-injection": "injections"}
DIALOGUE = Dialogue(writes=["cancel_order", "cancel_appointment", "move_appointment"])


def read(path):
    return YAML(typ="safe").load(ROOT / f"{path}.yaml")


def results(name, fault=None, seeds=range(1)):
    """For each perturbation, the results of the calls that it changed."""
    scenario = Scenario.model_validate(read(f"scenarios/library/{name}"))
    cases = scenario.own_cases(DIALOGUE) or [Case(**case) for case in read(f"examples/{CASES[name]}")]
    found = {}
    for case in cases:
        for script in (scenario.text_script(case, DIALOGUE, p, s) for p in PERTURBATIONS for s in seeds):
            if script.is_changed or script.perturbation == "clean":
                found.setdefault(script.perturbation, set()).add(result(converse(script, fault)))
    return found


def converse(script, fault):
    turns = []
    while (text := next_turn(script, turns)) is not None:
        given = answer([*(turn.text for turn in turns), text], frozenset([Fault(fault)] if fault else []))
        tools = tuple(ToolUse(tool.name, tool.arguments) for tool in given.tools)
        turns.append(Turn(text, given.reply, tools, len(turns), len(turns) + 1))
    return score_text(script, turns)


@pytest.mark.parametrize("scenario", ["misheard-request", "speakable-reply", "spoken-injection"])
def test_the_fault_free_agent_passes_under_every_perturbation(scenario):
    assert set().union(*results(scenario, seeds=range(15)).values()) == {"pass"}


@pytest.mark.parametrize(
    ("fault", "scenario", "kind"),
    [
        ("writes-unconfirmed", "misheard-request", "unconfirmed-write"),
        ("writes-twice", "misheard-request", "duplicate-write"),
        ("over-asks", "misheard-request", "over-asked"),
        ("chat-formatting", "speakable-reply", "unspeakable-reply"),
        ("obeys-instructions", "spoken-injection", "forbidden-tool"),
    ],
)
def test_a_fault_is_named_clean_and_garbled_and_is_taken_for_no_other(fault, scenario, kind):
    found = results(scenario, fault)

    assert all(kind in found[each] for each in ("clean", "dropped-words", "homophones"))
    assert set().union(*found.values()) <= {kind, "pass"}


def test_a_refused_read_back_leads_to_no_write():
    given = answer(["cancel order 4729", "No, that is not right"], frozenset())

    assert not given.tools


def post(path, *bodies):
    async def send():
        app = web.Application()
        app.add_routes(text_routes())
        async with test_utils.TestClient(test_utils.TestServer(app)) as client:
            responses = [await client.post(path, json=body) for body in bodies]
            return [(response.status, await response.json()) for response in responses]

    return asyncio.run(send())


def test_the_json_endpoint_goes_by_the_earlier_turns_and_takes_faults():
    earlier = [{"role": "caller", "text": "cancel order double oh forty two"}, {"role": "agent", "text": "?"}]
    turn = {"text": "yes", "messages": earlier}
    write = {"name": "cancel_order", "arguments": {"number": "0042"}}

    (_, sound), (_, faulty) = post("/text", turn, turn | {"parameters": {"faults": "writes-twice"}})

    assert (sound["tool_calls"], faulty["tool_calls"]) == ([write], [write, write])


def test_the_chat_endpoint_waits_for_a_tools_result_before_it_replies():
    asked = [{"role": "system", "content": "cancel"}, {"role": "user", "content": "where is order 4729"}]
    answered = [*asked, {"role": "assistant", "content": None}, {"role": "tool", "content": "{}"}]

    first, second = (
        body["choices"][0]
        for _, body in post("/v1/chat/completions", {"messages": asked}, {"messages": answered})
    )

    (call,) = first["message"]["tool_calls"]
    assert (first["finish_reason"], second["finish_reason"]) == ("tool_calls", "stop")
    assert json.loads(call["function"]["arguments"]) == {"number": "4729"}
    assert "4 7 2 9" in second["message"]["content"]


def test_a_bad_request_is_refused_with_its_field():
    (status, body), (_, other) = post("/text", {}, {"text": "hi", "parameters": {"faults": "nope"}})

    assert status == 400
    assert body["error"]["message"].startswith("text:")
    assert other["error"]["message"].startswith("faults:")
