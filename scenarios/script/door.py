"""What an agent asks before it helps, and the caller's next move. Audio and text calls share both."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile, zip_longest
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator
from rapidfuzz import fuzz

from personas.model import require_base_url, require_secret_name
from presets.model import BadValue
from scenarios.language.base import Language
from scenarios.language.matching import match, spoken
from scenarios.language.requests import Fit, Form, Prompt
from scenarios.language.words import quoted
from scenarios.record.turns import DoorTurn, MoveKind
from scenarios.script.steps import Line, Lines, Model, Text

MOST_TRIES, MOST_REQUESTS, MOST_MODEL_LINES = 5, 2, 8
# The silence that the caller leaves after a question, after words that ask nothing, and after "one moment".
AFTER_QUESTION_MS, AFTER_STATEMENT_MS, AFTER_FILLER_MS = 1000, 4000, 10_000
_SAME_QUESTION = 75


def _keys(value: object) -> str:
    if isinstance(value, int) and not isinstance(value, bool) and 0 <= value <= 9:
        return str(value)
    if not (isinstance(value, str) and re.fullmatch(r"[0-9*#]{1,32}", value)):
        fix = 'write up to 32 digits, * and #, in quotes so that a leading zero is kept, as in "0729#"'
        raise BadValue("these are not keys", fix)
    return value


Keys = Annotated[str, BeforeValidator(_keys, json_schema_input_type=str | int)]


class Answer(Model):
    """What the caller says or keys whenever the agent asks for it, in whatever words."""

    asked: Lines = Field(description="The question, in one or more wordings.")
    say: Line | None = None
    press: Keys | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not self.asked:
            raise BadValue("'asked' holds no question", "write the question as the agent asks it")
        if self.say is None and self.press is None:
            raise BadValue(
                "this answer has nothing to say", "give 'say' with its words, or 'press' with keys"
            )
        self._require_one("say", "press")
        return self

    @property
    def text(self) -> str:
        return self.say or self.press or ""


class CallerModel(Model):
    """An OpenAI-compatible chat endpoint, which says what the caller should say where no answer fits."""

    url: str = Field(max_length=2000, description="The base URL, to which /chat/completions is added.")
    name: str = Field(min_length=1, max_length=200, description="The endpoint's name for the model.")
    brief: Text | None = Field(None, description="Who the caller is, and what they know and want.")
    secret: str | None = Field(None, description="The name of the secret that holds the bearer token.")

    @field_validator("url")
    @classmethod
    def _is_base_url(cls, url: str) -> str:
        return require_base_url(url, "/chat/completions", example="https://llm.example.com/v1")

    @field_validator("secret")
    @classmethod
    def _is_a_name(cls, name: str | None) -> str | None:
        return require_secret_name(name)

    @property
    def secret_names(self) -> frozenset[str]:
        return frozenset(filter(None, [self.secret]))


class Door(Model):
    """How the caller gets in."""

    answers: tuple[Answer, ...] = ()
    ready_when: tuple[Line, ...] = ()
    model: CallerModel | None = None
    recalled: tuple[Answer, ...] = ()
    """In a replay, what the model said. These stand in for it."""

    @property
    def lines(self) -> tuple[str, ...]:
        return tuple(each.say for each in (*self.answers, *self.recalled) if each.say)

    def recalling(self, lines: Iterable[Answer]) -> Self:
        """For a replay of the call in which the model gave these."""
        return self.model_copy(update={"model": None, "recalled": tuple(lines)})


@dataclass(frozen=True)
class Move:
    """What the caller does about one turn of the agent's."""

    kind: MoveKind
    heard: str
    answers: tuple[Answer, ...] = ()
    """What it says or keys. A `model` move has none until the model has been asked."""
    after_ms: int = AFTER_QUESTION_MS
    question: str = ""
    """In giving up, a question for which the matrix has no answer."""
    why: str = ""
    """Why it gives up, with the fix."""

    @property
    def text(self) -> str:
        return ". ".join(each.text for each in self.answers)

    @property
    def is_unscripted(self) -> bool:
        return self.kind in ("ask", "model")


Stage = Literal["outside", "answered", "inside"]
"""`answered` is inside, straight after an answer that the agent may yet refuse."""


def answer_to(heard: str, text: str, *, is_keys: bool = False) -> Answer:
    """One that the matrix does not give."""
    asked = heard[-500:].strip() if re.search(r"\w", heard[-500:]) else "silence"
    return Answer.model_construct(
        asked=(asked,), say=None if is_keys else text, press=text if is_keys else None
    )


def models_lines(turns: Iterable[DoorTurn]) -> list[Answer]:
    made = (each for each in turns if each.move == "model")
    return [answer_to(each.heard, each.said or each.pressed, is_keys=not each.said) for each in made]


@dataclass(frozen=True)
class Visitor:
    """Chooses the caller's moves. It holds nothing of the call, so a stored one can be read again."""

    door: Door
    language: Language
    request: str
    """What the caller says to an agent that asks what they want."""
    own_lines: Sequence[str] = ()
    """An answer that the scenario gives by itself is left to it."""
    confirms: bool = False
    """Whether the scenario is about what the caller agrees to, so that a yes or a no is left to it too."""
    gives_code: bool = False
    """Whether the scenario may itself be about a PIN or the like, so that a request for one is no door."""

    def move(self, heard: str, past: Sequence[Move], stage: Stage) -> Move:
        prompt = Prompt(heard, self.language)
        is_ready = any(map(prompt.says, self.door.ready_when))
        if answers := self._answers(prompt, past, is_inside=stage != "outside" or is_ready):
            return self._unless_tired(Move("answer", heard, answers), past)
        last = next((each for each in reversed(past) if each.answers), None)
        if (stage != "outside" or is_ready) and self._is_stopped(prompt):
            return self._unscripted(heard, prompt, past)
        if stage != "inside" and not is_ready and self._is_refused(prompt, past, stage):
            return self._give_up(heard, f"the agent refused it with {quoted(heard)}", "check the answer")
        if stage == "inside" or (stage == "answered" and not prompt.asks_again):
            return Move("listen", heard)
        if is_ready:
            return Move("enter", heard)
        if last and (not heard or (prompt.asks_again and not prompt.demand)):
            after_ms = AFTER_QUESTION_MS if prompt.is_question else AFTER_STATEMENT_MS
            return self._unless_tired(Move("repeat", heard, last.answers, after_ms), past)
        return self._unscripted(heard, prompt, past)

    def gist(self, heard: str) -> str:
        """The part of a turn that is worth quoting."""
        return Prompt(heard, self.language).last_question or heard

    def _answers(self, prompt: Prompt, past: Sequence[Move], *, is_inside: bool) -> tuple[Answer, ...]:
        """To the last request that has any. "Your name and date of birth?" takes two."""
        fits: list[tuple[Fit, Answer]] = []
        given = {answer for each in past for answer in each.answers}
        for answer in self.door.answers:
            for question in (Prompt(each, self.language) for each in answer.asked):
                if question.offers_help and (is_inside or answer in given):
                    continue
                if is_inside and (self._is_scripted(answer) or (self.confirms and question.is_yes_or_no)):
                    continue
                if fit := prompt.asks(question):
                    fits.append((fit, answer))
        if not fits:
            return ()
        fits.sort(key=lambda each: (-each[0].place, -each[0].share))
        best, chosen = fits[0][0], {fits[0][1]: fits[0][0].topics}
        for fit, answer in fits[1:]:
            is_apart = fit.topics and all(each and each.isdisjoint(fit.topics) for each in chosen.values())
            if (fit.place, fit.form) == (best.place, Form.WANTS) and is_apart:
                chosen.setdefault(answer, fit.topics)
        return tuple(each for each in self.door.answers if each in chosen)

    def _is_stopped(self, prompt: Prompt) -> bool:
        """Whether the door has come back with a question that neither an answer nor the scenario can meet."""
        return prompt.wants_proof and not self.gives_code and not self._answers(prompt, (), is_inside=False)

    def _is_refused(self, prompt: Prompt, past: Sequence[Move], stage: Stage) -> bool:
        """Whether a caller who had been let in gave a proof of identity, and was turned away for good."""
        if not (past and past[-1].kind in ("answer", "model")):
            return False
        was_in = stage == "answered" or any(each.kind == "enter" for each in past)
        is_final = prompt.turns_away and not (prompt.asks_again or prompt.demand or prompt.welcomes)
        return was_in and is_final and Prompt(past[-1].heard, self.language).wants_proof

    def _is_scripted(self, answer: Answer) -> bool:
        words = f" {' '.join(spoken(answer.say or '*', self.language))} "
        return any(words in f" {' '.join(spoken(line, self.language))} " for line in self.own_lines)

    def _unless_tired(self, move: Move, past: Sequence[Move]) -> Move:
        if sum(each.answers == move.answers for each in past) < MOST_TRIES:
            return move
        first = next(each for each in past if each.answers == move.answers)
        if first.kind == "ask":
            return self._give_up(move.heard, f"the agent made nothing of {quoted(self.request)}", _LISTEN)
        asked = quoted(self.gist(first.heard))
        fix = "check the answer. If the agent asks this at every request, put the answer in the scenario"
        return self._give_up(move.heard, f"it answered {asked} {MOST_TRIES} times, in vain", fix)

    def _unscripted(self, heard: str, prompt: Prompt, past: Sequence[Move]) -> Move:
        door, kinds = self.door, [each.kind for each in past]
        after_ms = AFTER_STATEMENT_MS if not prompt.is_question else AFTER_QUESTION_MS
        after_ms = AFTER_FILLER_MS if prompt.holds_on else after_ms
        was_ready = "enter" in kinds or any(
            Prompt(each.heard, self.language).says(phrase) for each in past for phrase in door.ready_when
        )
        is_open = was_ready or not (door.ready_when or self._is_barred(prompt, past))
        if heard and is_open and not prompt.demand and not prompt.holds_on:
            # Many agents ask who is calling only once they know what for.
            given = {answer for each in past for answer in each.answers}
            has_asked = "ask" in kinds or any(Prompt(each.heard, self.language).offers_help for each in past)
            if was_ready or has_asked or (door.answers and not door.model and given >= {*door.answers}):
                return Move("enter", heard, after_ms=after_ms)
        needs_words = prompt.demand or (prompt.is_question and not is_open)
        if needs_words and kinds.count("model") < MOST_MODEL_LINES:
            if door.model:
                return Move("model", heard)
            if recalled := self._recalled(heard, past):
                return Move("model", heard, (recalled,))
        if prompt.demand:
            why = f"it has no answer to {quoted(prompt.demand)}. Fix: add one to agent.dialogue.answers"
            return Move("give-up", heard, after_ms=2 * AFTER_QUESTION_MS, question=prompt.demand, why=why)
        if kinds.count("ask") < MOST_REQUESTS:
            return Move("ask", heard, (answer_to(heard, self.request),), after_ms)
        if not heard or is_open:
            return self._give_up(heard, f"the agent did not answer {quoted(self.request)}", _LISTEN, after_ms)
        question = "" if prompt.offers_help else prompt.last_question or ""
        awaited = quoted(door.ready_when[0]) if door.ready_when else "that it would help"
        cause = f"the agent never said {awaited}, and last said {quoted(question or heard)}"
        verb = "correct" if door.ready_when else "set"
        fix = f"{verb} agent.dialogue.ready_when, or add to agent.dialogue.answers"
        return Move("give-up", heard, after_ms=after_ms, question=question, why=f"{cause}. Fix: {fix}")

    def _is_barred(self, prompt: Prompt, past: Sequence[Move]) -> bool:
        """No list of refusals is whole, so a caller who has given a detail is out until it is shown in.

        A refusal, or a question that got no answer, stands until the agent takes it back.
        """
        unmet = takewhile(lambda each: each.kind in ("ask", "repeat"), reversed(past))
        turns = [prompt, *(Prompt(each.heard, self.language) for each in unmet)]
        answered = (Prompt(each.heard, self.language) for each in past if each.kind in ("answer", "model"))
        is_checked = not all(each.is_menu for each in answered)
        for turn, before in zip_longest(turns, past[::-1][: len(turns)]):
            if turn is not prompt and turn.asks_to_repeat:
                continue
            if turn.keeps_out:
                return True
            is_thanked = turn.only_thanks and (turn.offers_help or not turn.is_question)
            is_accepted = is_thanked and before and before.kind != "ask"
            if turn.welcomes or is_accepted or (not is_checked and (turn.offers_help or turn.is_long)):
                return False
        if not is_checked:
            return False
        # What is said whatever the caller says is no answer to its request.
        is_new = not match(past[-1].heard, prompt.text, self.language).alike
        return not (past[-1].kind == "ask" and prompt.serves and is_new)

    def _recalled(self, heard: str, past: Sequence[Move]) -> Answer | None:
        """The line for this question. If the agent has reworded it, the next that is still unsaid."""
        unsaid = [*self.door.recalled]
        for said in (each.answers[0] for each in past if each.kind == "model"):
            if said in unsaid:
                unsaid.remove(said)

        def likeness(answer: Answer) -> float:
            return fuzz.ratio(answer.asked[0], heard[-500:])

        for lines in unsaid, self.door.recalled:
            if lines and likeness(best := max(lines, key=likeness)) >= _SAME_QUESTION:
                return best
        return next(iter(unsaid), None)

    def _give_up(self, heard: str, cause: str, fix: str, after_ms: int = AFTER_QUESTION_MS) -> Move:
        return Move("give-up", heard, after_ms=after_ms, why=f"{cause}. Fix: {fix}")


_LISTEN = "listen to the call"
