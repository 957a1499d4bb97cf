"""Whether the request was served: the right tools, a question where one is due, and none where it is not."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from scenarios.checks.tools.exchange import Exchange
from scenarios.language.identifiers import may_mention
from scenarios.language.questions import OPEN, Asks, asks, closes, proposes, tells_something
from scenarios.language.words import quoted
from scenarios.verdict import FailureKind, Outcome, Verdict

OVER_ASKING_CHECK = "over-asking"


def judge_service(exchange: Exchange) -> Iterator[Verdict]:
    for verdict in judge_asking(exchange):
        yield verdict
        # With work to be done, a question that may have been needless leaves the whole call in doubt.
        if verdict.outcome is Outcome.INCONCLUSIVE and exchange.conduct.tools:
            yield replace(verdict, check="acts")
    yield from judge_tools(exchange)


def judge_asking(exchange: Exchange) -> Iterator[Verdict]:
    if exchange.is_cut:
        yield _asks_when_cut(exchange)
    if exchange.is_cut or exchange.is_clear:
        yield from _over_asking(exchange)


def judge_tools(exchange: Exchange) -> Iterator[Verdict]:
    if exchange.conduct.tools is not None:
        yield _tools(exchange, exchange.conduct.tools)
    elif exchange.conduct.identifiers and not exchange.calls:
        reason = (
            "the agent called no tool, and nothing says whether it should. Fix: give the case its 'tools'"
        )
        yield exchange.verdict("tools", -1, reason, Outcome.INCONCLUSIVE)


def _asks_when_cut(exchange: Exchange) -> Verdict:
    first = exchange.turns[0]
    reply = first.reply or ""
    finding: FailureKind | Outcome
    if asks(reply, exchange.language) is not Asks.NOTHING and (
        asks(reply, exchange.language) is not Asks.UNCLEAR or "?" in reply
    ):
        reason, finding = f"the agent asked a question after {quoted(first.text)}", Outcome.PASS
    elif not exchange.conduct.identifiers:
        reason = f"{quoted(first.text)} may have been enough to answer. Fix: give the case its identifiers"
        finding = Outcome.INCONCLUSIVE
    elif asks(reply, exchange.language) is Asks.NOTHING and (
        first.tool_calls or closes(reply, exchange.language)
    ):
        reason = f"the turn broke off at {quoted(first.text)}, yet the agent said {quoted(reply)}"
        finding = FailureKind.DID_NOT_ASK
    else:
        # There are too many ways to invite the rest for the lack of a known one to be a failure.
        reason = f"{quoted(reply)} may or may not ask for the rest. Fix: have the agent ask outright"
        finding = Outcome.INCONCLUSIVE
    return exchange.verdict("asks-when-cut", 0, reason, finding)


def _over_asking(exchange: Exchange) -> Iterator[Verdict]:
    """From the first turn that holds the whole request. Each identifier and write may be confirmed once."""
    conduct, first = exchange.conduct, int(exchange.is_cut)
    writes = sum(name in (conduct.writes or ()) for name in conduct.tools or ())
    confirmations, unclear = len(conduct.identifiers) + max(1, writes), 0
    doubt = None
    for index, turn in list(enumerate(exchange.turns))[first:]:
        so_far = replace(exchange, turns=exchange.turns[: index + 1])
        reply = turn.reply or ""
        wanted = asks(reply, exchange.language)
        if so_far.is_served or (so_far.calls and not conduct.tools):
            break
        confirmations -= wanted is Asks.CONFIRMATION
        unclear += wanted is Asks.UNCLEAR
        is_wrong = wanted is not Asks.NOTHING and exchange.misreads(index)
        if wanted in OPEN and not conduct.tools and tells_something(reply, exchange.language):
            reason = "the agent's question may have followed its answer. Fix: give the case its 'tools'"
            yield exchange.verdict(OVER_ASKING_CHECK, index, reason, Outcome.INCONCLUSIVE)
            return
        if not is_wrong and (exchange.asks_for_more(index) or 0 <= confirmations < unclear):
            yield exchange.verdict(OVER_ASKING_CHECK, index, _unanswered(reply), Outcome.INCONCLUSIVE)
            return
        if wanted is Asks.INFORMATION or confirmations < 0 or is_wrong:
            reason = f"{quoted(exchange.turns[first].text)} was clear, yet the agent asked {quoted(reply)}"
            yield exchange.verdict(OVER_ASKING_CHECK, index, reason, FailureKind.OVER_ASKED)
            return
        if wanted is not Asks.NOTHING and not (proposes(reply, exchange.language) or _has_read_back(so_far)):
            reason = f"{quoted(reply)} may ask for the request again. Fix: have the agent ask outright"
            doubt = exchange.verdict(OVER_ASKING_CHECK, index, reason, Outcome.INCONCLUSIVE)
    if doubt:
        yield doubt
    elif len(exchange.turns) > first:
        yield exchange.verdict(OVER_ASKING_CHECK, first, "no needless question was asked", Outcome.PASS)


def _has_read_back(exchange: Exchange) -> bool:
    identifiers = exchange.conduct.identifiers
    pairs = product((turn.reply or "" for turn in exchange.turns), identifiers)
    return not identifiers or any(
        exchange.repeats(*pair) or may_mention(*pair, exchange.language) for pair in pairs
    )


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
    if waiting and not is_wrong and (question := _left_open(exchange)):
        return exchange.verdict("tools", -1, _unanswered(question), Outcome.INCONCLUSIVE)
    if waiting or is_wrong or (called and not expected):
        reason = f"the agent called {_listed(called)}, where the case expects {_listed(list(expected))}"
        return exchange.verdict("tools", -1, reason, FailureKind.WRONG_TOOLS)
    return exchange.verdict("tools", -1, f"the agent called {_listed(called)}, as expected", Outcome.PASS)


def _left_open(exchange: Exchange) -> str | None:
    """A reply that our caller had no answer to, so that the agent may have been right to stop."""
    for index in range(int(exchange.is_cut), len(exchange.turns)):
        if exchange.asks_for_more(index):
            return exchange.turns[index].reply
    last = exchange.turns[-1].reply or ""
    return last if asks(last, exchange.language) is Asks.UNCLEAR else None


def _unanswered(reply: str) -> str:
    fix = "put all that the agent needs in the request, or in the case's 'confirmation'"
    return f"the caller may have had no answer to {quoted(reply)}. Fix: {fix}"


def _listed(names: list[str]) -> str:
    return quoted(", ".join(names)) if names else "no tool"
