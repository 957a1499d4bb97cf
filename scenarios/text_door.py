"""A text call at the agent's door. Each question and its answer is folded into the turn that drew it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from scenarios.language.identifiers import repeats_identifier
from scenarios.language.matching import spoken
from scenarios.language.registry import language_of
from scenarios.language.requests import Prompt
from scenarios.language.words import tool_key
from scenarios.record.turns import ToolUse, Turn
from scenarios.script.cases import TextScript
from scenarios.script.door import Move, Stage, Visitor, answer_to

MOST_DOOR_TURNS = 24
_TELLING_WORDS = 2


@dataclass(frozen=True)
class Walk:
    turns: Sequence[Turn]
    """As they would have been with no door."""
    past: Sequence[Move] = ()
    move: Move | None = None
    """The caller's next, if it is at the door. The last of `turns` then holds the question."""


def through_door(script: TextScript, turns: Sequence[Turn]) -> Walk:
    if not script.door:
        return Walk(turns)
    language = language_of(script.language)
    meant = script.case.meant
    # A request that was spoilt on purpose may draw a question about any part of it.
    visitor = Visitor(
        script.door, language, script.opening, [meant], confirms=True, gives_code=script.opening != meant
    )
    stage: Stage = "outside" if script.door.ready_when else "inside"
    folded, past = list[Turn](), [Move("ask", "", (answer_to("", script.opening),))]
    move: Move | None = None
    for turn in turns:
        if move:
            past.append(move if move.answers else replace(move, answers=(answer_to(move.heard, turn.text),)))
            held = folded.pop()
            turn = replace(
                turn, text=held.text, start_ms=held.start_ms, tool_calls=held.tool_calls + turn.tool_calls
            )
        folded.append(turn)
        if turn.reply is None:
            return Walk(folded, past)
        prompt, is_first = Prompt(turn.reply, language), len(folded) == 1
        has_answered = move is not None and move.kind != "ask"
        is_at_work = _of_the_case(turn.tool_calls, script) or _asks_about_request(prompt, script)
        if has_answered and is_first and _may_be_out(prompt, script, is_at_work=is_at_work):
            stage = "outside"
        elif is_at_work and not prompt.asks_again and (stage == "answered" or not script.door.ready_when):
            stage = "inside" if has_answered or not prompt.demand else stage
        move = visitor.move(turn.reply, past, stage)
        if move.kind not in ("enter", "listen"):
            stays_out = stage == "outside" and (script.door.ready_when or move.kind == "ask")
            stage = "outside" if stays_out else "answered"
            continue
        past += [move] if move.kind == "enter" else []
        move, stage = None, "inside"
        is_welcome = prompt.offers_help or not prompt.is_question
        if has_answered and is_first and is_welcome and not _of_the_case(turn.tool_calls, script):
            # The agent took the request only as a knock, so it is made again.
            folded[-1] = replace(turn, tool_calls=())
            move = Move("ask", turn.reply, past[0].answers)
    return Walk(folded, past, move)


def _may_be_out(prompt: Prompt, script: TextScript, *, is_at_work: bool) -> bool:
    """After an answer. Half a request rightly draws a question, and a read-back is the case's to answer."""
    is_own = (prompt.is_yes_or_no or (script.is_cut and prompt.is_question)) and not prompt.offers_help
    if is_own and (is_at_work or prompt.welcomes or (prompt.only_thanks and not prompt.turns_away)):
        return False
    return bool(prompt.demand) or not is_at_work


def _asks_about_request(prompt: Prompt, script: TextScript) -> bool:
    if not prompt.is_question or prompt.turns_away or prompt.offers_help:
        return False
    case, language = script.case, language_of(script.language)
    shared = {*spoken(case.meant, language)} & {*spoken(prompt.text, language)} - language.vocabulary.empty
    return sum(map(str.isalpha, shared)) >= _TELLING_WORDS or any(
        repeats_identifier(prompt.text, each, case.meant, language) for each in case.identifiers
    )


def _of_the_case(calls: Sequence[ToolUse], script: TextScript) -> bool:
    case = script.case
    names = {*map(tool_key, (*(case.tools or ()), *(case.writes or ()), *case.forbidden))}
    return any(tool_key(call.name) in names for call in calls)
