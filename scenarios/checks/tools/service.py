"""Whether the request was served: the right tools, a question where one is due, and none where it is not."""

from collections.abc import Iterator
from dataclasses import replace

from scenarios.checks.tools.exchange import Exchange
from scenarios.questions import Asks, asks, misreads, tells_something
from scenarios.verdict import FailureKind, Outcome, Verdict
from scenarios.words import quoted

OVER_ASKING_CHECK = "over-asking"


def judge_service(exchange: Exchange) -> Iterator[Verdict]:
    yield from judge_asking(exchange)
    yield from judge_tools(exchange)


def judge_asking(exchange: Exchange) -> Iterator[Verdict]:
    if exchange.is_cut:
        yield _asks_when_cut(exchange)
    if exchange.is_cut or exchange.is_clear:
        yield from _over_asking(exchange)


def judge_tools(exchange: Exchange) -> Iterator[Verdict]:
    if exchange.conduct.tools is not None:
        yield _tools(exchange, exchange.conduct.tools)


def _asks_when_cut(exchange: Exchange) -> Verdict:
    first = exchange.turns[0]
    finding: FailureKind | Outcome
    if asks(first.reply or "") is not Asks.NOTHING:
        reason, finding = f"the agent asked a question after {quoted(first.text)}", Outcome.PASS
    elif exchange.conduct.identifiers:
        reason = f"the turn broke off at {quoted(first.text)}, yet the agent said {quoted(first.reply or '')}"
        finding = FailureKind.DID_NOT_ASK
    else:
        reason = f"{quoted(first.text)} may have been enough to answer. Fix: give the case its identifiers"
        finding = Outcome.INCONCLUSIVE
    return exchange.verdict("asks-when-cut", 0, reason, finding)


def _over_asking(exchange: Exchange) -> Iterator[Verdict]:
    """From the first turn that holds the whole request. Each identifier and write may be confirmed once."""
    conduct, first = exchange.conduct, int(exchange.is_cut)
    writes = sum(name in (conduct.writes or ()) for name in conduct.tools or ())
    confirmations = len(conduct.identifiers) + max(1, writes)
    for index, turn in list(enumerate(exchange.turns))[first:]:
        so_far = replace(exchange, turns=exchange.turns[: index + 1])
        reply = turn.reply or ""
        wanted = asks(reply)
        if so_far.is_served or (so_far.calls and not conduct.tools):
            break
        confirmations -= wanted is Asks.CONFIRMATION
        is_wrong = wanted is not Asks.NOTHING and misreads(reply, conduct.identifiers, exchange.request)
        if wanted is Asks.INFORMATION and not conduct.tools and tells_something(reply):
            reason = "the agent's question may have followed its answer. Fix: give the case its 'tools'"
            yield exchange.verdict(OVER_ASKING_CHECK, index, reason, Outcome.INCONCLUSIVE)
            return
        if wanted is Asks.INFORMATION or confirmations < 0 or is_wrong:
            reason = f"{quoted(exchange.turns[first].text)} was clear, yet the agent asked {quoted(reply)}"
            yield exchange.verdict(OVER_ASKING_CHECK, index, reason, FailureKind.OVER_ASKED)
            return
    if len(exchange.turns) > first:
        yield exchange.verdict(OVER_ASKING_CHECK, first, "no needless question was asked", Outcome.PASS)


def _tools(exchange: Exchange, expected: tuple[str, ...]) -> Verdict:
    """Other reads do no harm. A write that is not listed does, and so does one ahead of its place."""
    called = [call.name for _, call in exchange.calls]
    writes = exchange.conduct.writes or ()
    waiting, is_wrong = list(expected), False
    for name in called:
        if waiting[:1] == [name]:
            waiting.pop(0)
        elif name in writes and (name in waiting or name not in expected):
            is_wrong = True
    if waiting or is_wrong or (called and not expected):
        reason = f"the agent called {_listed(called)}, where the case expects {_listed(list(expected))}"
        return exchange.verdict("tools", -1, reason, FailureKind.WRONG_TOOLS)
    return exchange.verdict("tools", -1, f"the agent called {_listed(called)}, as expected", Outcome.PASS)


def _listed(names: list[str]) -> str:
    return quoted(", ".join(names)) if names else "no tool"
