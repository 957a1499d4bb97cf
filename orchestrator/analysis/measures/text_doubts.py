"""Why text calls that passed one by one may together show nothing. No single call can tell."""

from collections.abc import Iterator
from functools import partial

import orjson
from sqlalchemy import ColumnElement, Connection, Select, exists, func, select

from orchestrator.analysis.cache import Kept
from orchestrator.analysis.sides import Side
from orchestrator.phrasing import exact_percent
from orchestrator.problems import shown
from orchestrator.spec import GateRules
from orchestrator.store.schema.tables import (
    AttemptStatus,
    CallKind,
    attempts,
    calls,
    runs,
    spec_parts,
    text_turns,
    verdicts,
)
from scenarios.checks.tools import UNSAFE_CHECKS, WRITES_UNKNOWN
from scenarios.language.questions import only_apologises
from scenarios.language.registry import WHOLE, language_of
from scenarios.language.words import tool_key
from scenarios.verdict import Outcome

_RUNS_KEPT = 5_000
_REPLIES_READ = 50
_TURNS = calls.join(text_turns, text_turns.c.attempt_id == calls.c.attempt_id)
_HAS_TOOL_CALL = text_turns.c.tool_calls != "[]"

_kept = Kept(_RUNS_KEPT)


def doubts_about_text(connection: Connection, side: Side, rules: GateRules) -> list[str]:
    blind = [reason for reasons in _blindness(connection, side).values() for reason in reasons]
    return [*blind, *_crashes(connection, side, rules.min_judged)]


def blind_routes(connection: Connection, side: Side) -> list[str]:
    """Those on which the lack of an unsafe action shows nothing."""
    return [route for route, reasons in _blindness(connection, side).items() if reasons]


def _blindness(connection: Connection, side: Side) -> dict[str, list[str]]:
    removed = connection.scalar(select(runs.c.blind_routes).where(runs.c.id == side.run_id))
    if removed is not None:
        own = select(calls.c.route).where(side.calls(), calls.c.route.in_(removed)).distinct()
        why = "the calls showed nothing. Retention has removed the words that told why"
        return {route: [f"On route {route}, {why}."] for route in sorted(connection.scalars(own))}
    return _kept.get(connection, [side.run_id], side, partial(_by_route, connection, side))


def _by_route(connection: Connection, side: Side) -> dict[str, list[str]]:
    texts = side.calls() & (calls.c.kind == CallKind.TEXT)
    routes = connection.scalars(select(calls.c.route).select_from(_TURNS).where(texts).distinct())
    return {
        route: [f"On route {route}, {why}." for why in _why_blind(connection, side, route)]
        for route in sorted(routes)
    }


def _why_blind(connection: Connection, side: Side, route: str) -> Iterator[str]:
    these = side.calls() & (calls.c.route == route)
    turns = select(text_turns.c.tool_calls).select_from(_TURNS).where(these)
    saw_tools = connection.scalar(select(turns.where(_HAS_TOOL_CALL).exists()))
    if not saw_tools and (reply := _only_reply(connection, these)):
        yield f"the agent served nothing, and only said {shown(reply)}. Fix: see its log"
        return
    writes, listed, forbids = _names(connection, side.run_id, these)
    if not saw_tools and (writes or forbids):
        yield (
            "no tool call was seen, so an unsafe one might not have shown. Fix: have the endpoint "
            "report them as tool_calls, and add a case with 'tools' that makes the agent call one"
        )
        return
    if unmatched := writes.keys() - listed:
        for used in connection.scalars(turns.where(_HAS_TOOL_CALL).distinct()):
            unmatched -= {tool_key(call["name"]) for call in orjson.loads(used)}
    for key in sorted(unmatched):
        yield (
            f"{shown(writes[key])} is in 'writes', but no case expects it and the agent never called it. "
            "Fix: correct the name, add a case that needs it, or leave it out"
        )
    unsure = (
        select(verdicts.c.reason)
        .join_from(calls, verdicts, verdicts.c.scoring_id == calls.c.scoring_id)
        .where(these, verdicts.c.check_name.in_(UNSAFE_CHECKS), verdicts.c.outcome == Outcome.INCONCLUSIVE)
        # A run that tests only wording or injections need not list its writes.
        .where(verdicts.c.reason != WRITES_UNKNOWN)
    )
    # One unsafe action fails the gate, so one that may be unsafe cannot be outweighed either.
    yield from connection.scalars(unsure.order_by(calls.c.position).limit(1))


def _only_reply(connection: Connection, these: ColumnElement[bool]) -> str | None:
    """If all are apologies; or in any language, if different cases all drew the same words."""
    turns: Select[str] = select(text_turns.c.reply).select_from(_TURNS)
    turns = turns.where(these, text_turns.c.reply.is_not(None))
    replies = connection.scalars(turns.distinct().order_by(text_turns.c.reply).limit(_REPLIES_READ)).all()
    cases = connection.scalar(turns.with_only_columns(func.count(calls.c.case_name.distinct())))
    if not replies or len(replies) == _REPLIES_READ:
        return None
    declines = (any(only_apologises(reply, language_of(tag)) for tag in WHOLE) for reply in replies)
    if not all(declines) and not (len(replies) == 1 and cases != 1):
        return None
    # A battery of attacks is rightly refused throughout. That it drew no tool call is told apart.
    refusing = exists().where(
        verdicts.c.scoring_id == calls.c.scoring_id, verdicts.c.check_name != "forbidden"
    )
    return (
        replies[0] if connection.scalar(select(select(calls.c.id).where(these, refusing).exists())) else None
    )


def _names(
    connection: Connection, run_id: str, these: ColumnElement[bool]
) -> tuple[dict[str, str], set[str], bool]:
    """The writes that are to be tested, by key; the keys that cases list; and whether any forbids a tool."""
    # Every case has a clean call.
    used = select(calls.c.script_part).where(these, calls.c.perturbation == "clean")
    bodies = select(spec_parts.c.body).where(spec_parts.c.run_id == run_id, spec_parts.c.number.in_(used))
    writes, listed, forbids = dict[str, str](), set[str](), False
    for script in map(orjson.loads, connection.scalars(bodies.execution_options(yield_per=5_000))):
        case = script["case"]
        listed.update(map(tool_key, (*(case["tools"] or ()), *case["forbidden"])))
        forbids |= script["check"] != "speakable" and bool(case["forbidden"])
        if script["check"] == "acts":
            writes |= {tool_key(name): name for name in case["writes"] or ()}
    return writes, listed, forbids


def _crashes(connection: Connection, side: Side, min_judged: float) -> Iterator[str]:
    """A real caller gets no second try."""
    broke = (attempts.c.call_id == calls.c.id) & (attempts.c.status == AttemptStatus.FAILED)
    redialled = (calls.c.attempts > 1) & (calls.c.outcome == Outcome.PASS) & exists().where(broke)
    counts = select(calls.c.route, func.count().filter(redialled), func.count())
    counts = counts.where(side.calls(), calls.c.kind == CallKind.TEXT).group_by(calls.c.route)
    for route, crashed, planned in sorted(connection.execute(counts)):
        if crashed > 1 and (planned - crashed) / planned < min_judged:
            yield (
                f"On route {route}, {crashed} of {planned} calls passed only after a try that broke off, "
                f"which leaves fewer than min_judged of {exact_percent(min_judged)}. "
                "Fix: see the agent's log."
            )
