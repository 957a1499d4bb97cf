"""One text call, from its first turn to its last."""

from time import monotonic

from orchestrator.plan.placeholders import fill_route, secret_names
from orchestrator.plan.spec import CallSpec, Route
from orchestrator.store.turns import Conversation
from scenarios.model import NO_REPLY_MS
from scenarios.text_call import next_turn
from scenarios.turns import ToolUse, Turn
from scenarios.verdict import FailureKind
from workers.realtime.messages import Failed
from workers.secrets import read_secrets, redact, redact_within, secrets_sent_on
from workers.text.endpoint import Endpoints, NoReply, NotPlaced
from workers.text.formats import BadAnswer, Exchange, format_for


async def place_text(
    endpoints: Endpoints, spec: CallSpec, *, id_: str, call_id: str
) -> Conversation | Failed:
    """What comes back holds no secret. Raises InputError if one is missing."""
    assert spec.text
    route = fill_route(
        spec.route, call_id=call_id, secrets=read_secrets(secret_names(spec.route)).__getitem__
    )
    secrets = secrets_sent_on(spec.route)
    agent, turns, start_s = format_for(route, spec.text.case, call_id), list[Turn](), monotonic()
    while (text := next_turn(spec.text, turns)) is not None:
        start_ms, tool_calls = (monotonic() - start_s) * 1000, list[ToolUse]()
        reply, kind, detail = None, None, ""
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
            return Failed(id_, where + error.reason(redact(error.quoted, secrets)), error.unreachable)
        used = tuple(
            ToolUse(redact(t.name, secrets), redact_within(t.arguments, secrets)) for t in tool_calls
        )
        turns.append(Turn(text, reply, used, start_ms, (monotonic() - start_s) * 1000))
        if kind:
            return Conversation(tuple(turns), kind, redact(detail, secrets))
    return Conversation(tuple(turns))


async def _carry(exchange: Exchange, endpoints: Endpoints, route: Route) -> str:
    request = next(exchange)
    while True:
        answer = await endpoints.post(route, request)
        try:
            request = exchange.send(answer)
        except StopIteration as end:
            return str(end.value)
