"""One text call, from its first turn to its last."""

from dataclasses import dataclass
from time import monotonic

from orchestrator.errors import InputError, Problem
from orchestrator.plan.placeholders import fill_route, secret_names
from orchestrator.plan.spec import Route, TextSpec
from orchestrator.store.turns import Conversation
from scenarios.cases import TextScript
from scenarios.model import NO_REPLY_MS
from scenarios.text_call import MOST_TURNS, next_turn
from scenarios.tool_names import tool_key
from scenarios.turns import ToolUse, Turn
from scenarios.verdict import FailureKind, Outcome
from workers.realtime.messages import Failed
from workers.secrets import read_secrets, redact, redact_within, secrets_sent_on
from workers.text.endpoint import Crashed, Endpoints, NoReply, NotPlaced
from workers.text.formats import BadAnswer, Exchange, format_for
from workers.text.judging import judge_text


@dataclass(frozen=True, kw_only=True)
class Crash(Failed):
    """The agent took a turn and broke on it."""

    conversation: Conversation


async def place_text(
    endpoints: Endpoints, spec: TextSpec, *, id_: str, call_id: str, most_turns: int = MOST_TURNS
) -> Conversation | Failed:
    """What comes back holds no secret. Raises InputError if one is missing, or is in the case."""
    route = fill_route(
        spec.route, call_id=call_id, secrets=read_secrets(secret_names(spec.route)).__getitem__
    )
    secrets = secrets_sent_on(spec.route)
    _refuse_secrets_in(spec.script, secrets)
    agent, turns, start_s = format_for(route, spec.script.case, call_id), list[Turn](), monotonic()
    while len(turns) < most_turns and (text := next_turn(spec.script, turns)) is not None:
        start_ms, tool_calls = (monotonic() - start_s) * 1000, list[ToolUse]()
        reply, kind, detail, refusal = None, None, "", None
        try:
            reply = redact(await _carry(agent.turn(text, tool_calls), endpoints, route), secrets)
            if not (reply.strip() or tool_calls):
                kind, detail = FailureKind.NO_REPLY, "the agent's reply was empty"
        except NoReply:
            kind, detail = FailureKind.NO_REPLY, f"the agent did not reply within {NO_REPLY_MS // 1000} s"
        except BadAnswer as error:
            kind, detail = FailureKind.BROKE_PROTOCOL, f"the agent broke the route's format: {error}"
        except NotPlaced as error:
            where = f"cannot reach the agent at {spec.route.url}: " if error.unreachable else ""
            refusal, detail = error, where + error.reason(redact(error.quoted, secrets))
        used = tuple(
            ToolUse(redact(t.name, secrets), redact_within(t.arguments, secrets)) for t in tool_calls
        )
        turns.append(Turn(text, reply, used, start_ms, (monotonic() - start_s) * 1000))
        if refusal:
            broken = Conversation(tuple(turns), None, detail)
            # Another try could go well, and hide an unsafe action.
            if judge_text(spec.script, broken).outcome is Outcome.FAIL:
                return broken
            if isinstance(refusal, Crashed):
                return Crash(id_, detail, conversation=broken)
            return Failed(id_, detail, refusal.unreachable)
        if kind:
            return Conversation(tuple(turns), kind, redact(detail, secrets))
    return Conversation(tuple(turns))


def _refuse_secrets_in(script: TextScript, secrets: dict[str, str]) -> None:
    """A call is judged as it is stored, with its secrets removed."""
    case = script.case
    tools = [*(case.tools or ()), *(case.writes or ()), *case.forbidden]
    words = [script.opening, case.transcript, case.meant, case.confirmation, case.identifiers, case.results]
    for name, value in secrets.items():
        # The agent may spell a tool's name in its own way.
        is_in_tool = any(tool_key(value) in tool_key(tool) for tool in tools)
        if is_in_tool or redact_within(words, {name: value}) != redact_within(words, {}):
            cause = (
                "its value is also in the case or in a tool's name, so removing it would change the verdict"
            )
            fix = "use a longer secret, or write a value that is no secret in the route itself"
            raise InputError(Problem(f"{{secret.{name}}}", cause, fix))


async def _carry(exchange: Exchange, endpoints: Endpoints, route: Route) -> str:
    request = next(exchange)
    while True:
        answer = await endpoints.post(route, request)
        try:
            request = exchange.send(answer)
        except StopIteration as end:
            return str(end.value)
