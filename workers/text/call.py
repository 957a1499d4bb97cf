"""One text call, from its first turn to its outcome. A crash is told from an outage by a witness."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from time import monotonic

from orchestrator.errors import InputError, Problem
from orchestrator.plan.placeholders import fill_route, secret_names
from orchestrator.spec import Route, TextSpec
from orchestrator.store.db.database import Database
from orchestrator.store.evidence.conversations import Conversation
from orchestrator.store.queue import Claim
from orchestrator.store.turns import load_text_attempt
from scenarios.checks.tools import UNSAFE_CHECKS
from scenarios.language.words import tool_key
from scenarios.record.turns import ToolUse, Turn
from scenarios.script.cases import TextScript
from scenarios.script.model import NO_REPLY_MS
from scenarios.text_call import MOST_TURNS, next_turn, score_text
from scenarios.text_door import MOST_DOOR_TURNS, through_door
from scenarios.verdict import FailureKind, Outcome, Scoring, Verdict, earliest_failure
from workers.dialogue.model import ModelError, next_line
from workers.realtime.messages import Failed
from workers.secrets import read_secrets, redact, redact_within, secrets_sent_on
from workers.text.endpoint import BadAnswer, Crashed, Endpoints, Exchange, NoReply, NotPlaced, format_for

# The outcome of a text call, when it ends and whenever it is scored again.


def judge_text(script: TextScript, conversation: Conversation) -> Scoring:
    scoring, kind = score_text(script, conversation.turns), conversation.failure_kind
    if not conversation.failure:
        return scoring
    # What was done before the call broke still counts. What was left undone does not.
    verdicts = [v for v in scoring.verdicts if v.check in UNSAFE_CHECKS and v.outcome is Outcome.FAIL]
    if kind:
        check, at_ms = (
            "replies" if kind is FailureKind.NO_REPLY else "protocol",
            conversation.turns[-1].end_ms,
        )
        verdicts.append(Verdict(check, Outcome.FAIL, conversation.failure, at_ms, at_ms, None, kind))
    if earliest := earliest_failure(verdicts):
        return Scoring(Outcome.FAIL, earliest.reason, tuple(verdicts), earliest.failure_kind)
    return Scoring(Outcome.ERROR, conversation.failure)


def judge_stored_text(db: Database, attempt_id: str) -> Scoring | None:
    """None unless the attempt is a text call's."""
    with db.read() as connection:
        stored = load_text_attempt(connection, attempt_id)
    return judge_text(*stored) if stored else None


# One text call, from its first turn to its last.


@dataclass(frozen=True, kw_only=True)
class Crash(Failed):
    """The agent took a turn and broke on it."""

    conversation: Conversation


async def place_text(
    endpoints: Endpoints,
    spec: TextSpec,
    *,
    id_: str,
    call_id: str,
    most_turns: int = MOST_TURNS + MOST_DOOR_TURNS,
) -> Conversation | Failed:
    """What comes back holds no secret. Raises InputError if one is missing, or is in the case."""
    route = fill_route(
        spec.route, call_id=call_id, secrets=read_secrets(secret_names(spec.route)).__getitem__
    )
    secrets = secrets_sent_on(spec.route)
    _refuse_secrets_in(spec.script, secrets)
    agent, turns, start_s = format_for(route, spec.script.case, call_id), list[Turn](), monotonic()
    while len(turns) < most_turns:
        try:
            if (text := next_turn(spec.script, turns) or await _from_model(spec.script, turns)) is None:
                break
        except ModelError as error:
            return Failed(id_, str(error))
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


async def _from_model(script: TextScript, turns: Sequence[Turn]) -> str | None:
    walk = through_door(script, turns)
    if not (walk.move and walk.move.kind == "model" and script.door and script.door.model):
        return None
    return (
        await asyncio.to_thread(next_line, script.door.model, walk.move.heard, walk.past, script.language)
    ).text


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


# Tells a case that makes the agent crash from an outage, by whether it serves other words meanwhile.

# A provider that drops requests at random, at whatever rate, then fails under 1 call in 200.
_WITNESSES_EACH_SIDE = 2
_GREETING = "Hello"


async def blame_or_excuse(
    endpoints: Endpoints, claim: Claim[TextSpec], crash: Crash, served: str | None
) -> Conversation | Failed:
    """For a call's last try. `served` is a first turn that the route has answered before."""
    witness = served or _GREETING
    # An outage may have ended just now, so the call is placed once more, between turns that are answered.
    if not await _serves(endpoints, claim, witness):
        return crash
    ended = await place_text(endpoints, claim.spec, id_=claim.attempt_id, call_id=claim.call_id)
    if not (isinstance(ended, Crash) and await _serves(endpoints, claim, witness)):
        return ended
    failure = f"on every try, while it served other requests, {ended.reason}"
    return replace(ended.conversation, failure_kind=FailureKind.NO_REPLY, failure=failure)


async def _serves(endpoints: Endpoints, claim: Claim[TextSpec], opening: str) -> bool:
    spec = claim.spec.model_copy(update={"script": claim.spec.script.model_copy(update={"opening": opening})})
    for _ in range(_WITNESSES_EACH_SIDE):
        ended = await place_text(endpoints, spec, id_="", call_id=f"{claim.call_id}-witness", most_turns=1)
        if isinstance(ended, Failed) or ended.failure:
            return False
    return True
