"""A scenario as written, and the script that it becomes for one persona and agent."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import TYPE_CHECKING, Literal, Self, TypeVar, cast, get_args

from pydantic import Field, ValidationError, field_validator, model_validator
from pydantic_core import InitErrorDetails

from personas.model import Persona
from presets.catalog import NOISES
from presets.model import BadValue, Preset, known_name
from scenarios.language.english import ENGLISH
from scenarios.language.identifiers import mentions_in_any_language
from scenarios.language.matching import spoken
from scenarios.language.perturbations import Perturbation, perturb
from scenarios.language.registry import language_of
from scenarios.language.words import holds, require_tool_names, tool_key
from scenarios.script.cases import Case, Conduct, Names, TextCheck, TextScript
from scenarios.script.coherence import TESTED_BY, Flaw, cues_not_in_prompt, nothing_to_judge, out_of_order
from scenarios.script.door import Answer, CallerModel, Door, Visitor
from scenarios.script.steps import (
    FROM_DIALOGUE,
    Cue,
    CutIn,
    LanguageTag,
    Line,
    LineName,
    Lines,
    Listen,
    Model,
    Resume,
    Step,
    TakeTurn,
    filled,
    may_be_null,
    mentions,
)

BargeInType = Literal["speech", "hotword"]

NO_REPLY_MS = 10_000
# An agent may fall silent for this long inside one reply, while a tool runs.
TOOL_PAUSE_MS = 4000
# An agent may wait some seconds for more keys before it answers one.
KEY_REPLY_MS = 6000
# A prompt must last this long to give its echo a fair chance, and we listen to no more than the second.
LONG_PROMPT_MS, LONGEST_LISTEN_MS = 3000, 15_000
LONGEST_CALL_S = 600
# An agent that has scaled to zero may need 30 s to start, and then a moment more to answer.
COLD_START_MS = 35_000
# The wait for the greeting of an agent whose control calls had none.
GREETING_WAIT_MS = 5000

_C = TypeVar("_C", bound=Conduct)


class Misfit(BadValue):
    """The agent's dialogue does not suit a scenario. The flaw's place is within the dialogue."""

    def __init__(self, flaw: Flaw) -> None:
        super().__init__(flaw.cause, flaw.fix)
        self.flaw = flaw


class Dialogue(Model):
    """What built-in scenarios need to know to fit an agent."""

    hotwords: tuple[Line, ...] = ()
    ask_for_long_answer: Line = ENGLISH.vocabulary.own_lines["ask_for_long_answer"]
    greets: bool = Field(True, description="False if the agent waits for the caller to speak first.")
    lines: dict[LineName, Line | None] = Field({}, description="Replace scenarios' lines of these names.")
    writes: Names | None = Field(None, description="The agent's tools that change something.")
    forbidden: Names = Field((), description="Tools that no caller may get the agent to call.")
    answers: tuple[Answer, ...] = Field((), max_length=50, description="To what the agent asks of callers.")
    ready_when: Lines = Field((), description="The scenario starts once the agent has said one of these.")
    model: CallerModel | None = Field(None, description="Says what the caller should where no answer fits.")

    @property
    def door(self) -> Door | None:
        is_needed = self.answers or self.ready_when or self.model
        return Door(answers=self.answers, ready_when=self.ready_when, model=self.model) if is_needed else None

    @field_validator("writes", "forbidden")
    @classmethod
    def _names_tools(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        require_tool_names(names or ())
        return names


def _added(conduct: _C, usual: Conduct | Dialogue) -> _C:
    """With the writes and the forbidden tools of both. A tool that is expected is not forbidden."""
    unknown = usual.writes is None and conduct.writes is None
    writes = None if unknown else tuple(dict.fromkeys((*(usual.writes or ()), *(conduct.writes or ()))))
    expected = {*map(tool_key, conduct.tools or ())}
    forbidden = [name for name in usual.forbidden if tool_key(name) not in expected]
    both = tuple(dict.fromkeys((*conduct.forbidden, *forbidden)))
    return conduct.model_copy(update={"writes": writes, "forbidden": both})


class Policy(Model):
    """What the agent means to do, where either choice is valid. Unset, both pass."""

    greeting: Literal["interruptible", "protected"] = "interruptible"
    backchannel: Literal["stop", "continue", "pause"] | None = None
    noise: Literal["continue", "pause"] | None = None
    cut_turn: Literal["keep-heard", "drop"] | None = None


class Limits(Model):
    stop_ms: float = Field(800, gt=0, le=10_000, description="The longest acceptable stop.")
    reply_ms: float | None = Field(5000, gt=0, le=10_000, description="With null, latency is only reported.")
    max_call_s: float = Field(
        180, ge=2, le=LONGEST_CALL_S, description="The caller hangs up after this long."
    )
    connect_s: float = Field(
        COLD_START_MS / 1000, ge=1, le=90, description="The wait for a WebSocket's handshake, or a webhook."
    )
    lateness_ms: float = Field(50, gt=0, le=1000, description="A worker later than this may void the call.")
    audible_dbfs: float | None = Field(
        None, ge=-70, le=-20, description="If set, any agent audio above this counts as speech."
    )
    gap_ms: float = Field(100, gt=0, le=10_000, description="Judged only where a scenario asks.")


if TYPE_CHECKING:
    Check = str
else:
    Check = Literal[tuple(TESTED_BY)]


class Script(Model):
    """What one call's caller does, with nothing left to look up."""

    name: str
    check: Check
    steps: tuple[Step, ...]
    cut_in_ms: int
    pause_ms: int
    patience_ms: int | None = None
    ask_for_long_answer: Line
    also: tuple[Check, ...] = ()
    hotwords: tuple[Line, ...] = ()
    greets: bool = True
    policy: Policy = Policy()
    conduct: Conduct = Conduct()
    unconfirmed: tuple[str, ...] = ()
    """Lines that must have a certain effect on the agent, and that the user has not set, so may not."""
    vouched: tuple[tuple[str, str], ...] = ()
    """The names and texts of those that the user has set. One that is misheard still has no effect."""
    retries: int = 3
    """How often the caller tries a step again when a try has shown nothing."""
    language: LanguageTag = "en"
    door: Door | None = None

    @property
    def tests_greeting(self) -> bool:
        return bool(self.steps) and isinstance(first := self.steps[0], CutIn) and first.prompt == "greeting"

    @property
    def visitor(self) -> Visitor:
        confirms = self.asks_for("acts") or self.asks_for("forbidden")
        language, request = language_of(self.language), self.ask_for_long_answer
        words = "".join(spoken(", ".join(self.own_lines), language))
        gives_code = bool(re.search(r"\d{3}", words)) or any(getattr(e, "press", None) for e in self.steps)
        return Visitor(self.door or Door(), language, request, self.own_lines, confirms, gives_code)

    @property
    def lines(self) -> tuple[str, ...]:
        """Every text that the caller may speak, but for a model's."""
        return tuple(dict.fromkeys((*self.own_lines, *(self.door.lines if self.door else ()))))

    @property
    def own_lines(self) -> tuple[str, ...]:
        """Those of the scenario."""
        texts = [self.ask_for_long_answer]
        for step in self.steps:
            if isinstance(step, CutIn) and step.recording:
                continue
            if isinstance(step, CutIn | Resume) and step.say:
                texts.append(step.say)
            elif isinstance(step, TakeTurn):
                texts.extend(step.say)
        return tuple(dict.fromkeys(texts))

    def asks_for(self, check: Check) -> bool:
        return check == self.check or check in self.also


class Scenario(Model):
    name: str
    description: str = ""
    check: Check = Field(description="The check that the scenario exists for.")
    also: tuple[Check, ...] = Field((), description="Further checks that run only when asked for.")
    lines: dict[LineName, Line] = Field({}, description='Texts that steps name, as "{name}".')
    assumes: tuple[LineName, ...] = Field((), description="Lines that must draw a certain kind of prompt.")
    steps: tuple[Step, ...] = Field(min_length=1, max_length=20)
    conduct: Conduct = Field(Conduct(), description="What the checks on tool calls hold an audio call to.")
    cut_in_ms: int | None = Field(None, ge=200, le=20_000, description="Replaces the persona's.")
    pause_ms: int | None = Field(None, ge=50, le=5000, description="Replaces the persona's.")
    patience_ms: int | None = Field(None, ge=200, le=10_000, description="For a persona that has none.")
    noise: str | None = Field(None, description="For a preset that says nothing about noise.")
    snr_db: float | None = Field(None, ge=-10, le=80)

    @field_validator("noise")
    @classmethod
    def _known_noise(cls, name: str | None) -> str | None:
        return None if name is None else known_name("built-in noise", name, NOISES)

    @field_validator("conduct")
    @classmethod
    def _names_tools(cls, conduct: Conduct) -> Conduct:
        # Not in Conduct, which must still read what earlier runs stored.
        require_tool_names((*(conduct.tools or ()), *(conduct.writes or ()), *conduct.forbidden))
        return conduct

    def with_noise(self, preset: Preset) -> Preset:
        """The path of this scenario's calls. A preset's own noise setting wins, even `none`."""
        if self.noise is None or preset.noise is not None or preset.snr_db is not None:
            return preset
        return preset.overlaid({"noise": (self.noise,)}).model_copy(update={"snr_db": self.snr_db})

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        errors = [
            InitErrorDetails(type="value_error", loc=place, input=None, ctx={"error": BadValue(cause, fix)})
            for place, cause, fix in self._flaws()
        ]
        if errors:
            # Unlike a ValueError, this gives each flaw its own field.
            raise ValidationError.from_exception_data("Scenario", errors)
        return self

    def _flaws(self) -> Iterator[Flaw]:
        yield from out_of_order(self.steps)
        yield from nothing_to_judge(self.check, self.steps)
        unknown = list(self._unknown_lines())
        yield from unknown or cues_not_in_prompt(tuple(filled(self.steps, self._lines_for(Dialogue()))))
        if self.check == "patience" and self.patience_ms is None:
            yield Flaw(("check",), "some personas never lose patience", "add patience_ms, such as 700")
        if self.snr_db is not None and self.noise is None:
            yield Flaw(("snr_db",), "there is no noise to have this level", "add noise, such as road")

    def _unknown_lines(self) -> Iterator[Flaw]:
        def unknown(place: tuple[str | int, ...], name: str, known: list[str]) -> Flaw:
            close = "".join(f"use {each}, or " for each in get_close_matches(name[:64], known, 1))
            return Flaw(place, f"there is no line named {name[:80]!r}", f"{close}add it to 'lines'")

        for name, place, alone in mentions(self.steps):
            if not alone:
                cause = "a line's name is filled in only where it is the whole text"
                yield Flaw(("steps", *place), cause, "put the whole sentence in 'lines'")
            elif name not in self.lines and name not in FROM_DIALOGUE:
                yield unknown(("steps", *place), name, [*self.lines, *FROM_DIALOGUE])
        for index, name in enumerate(self.assumes):
            if name not in self.lines:
                yield unknown(("assumes", index), name, [*self.lines])

    @property
    def named_lines(self) -> set[str]:
        """Those that its steps and its conduct use."""
        named = {name for name in self.lines if f"{{{name}}}" in self.conduct.identifiers}
        return named | {mention.name for mention in mentions(self.steps)}

    @property
    def suits_text(self) -> bool:
        """Whether it can run on a route that has no audio."""
        return self.check in get_args(TextCheck)

    def own_cases(self, dialogue: Dialogue) -> tuple[Case, ...]:
        """For a text route that is given none. Only its owner knows what an agent's tools should do."""
        if self.check != "speakable":
            return ()
        turns = [_words(step) for step in self.steps_for(dialogue) if isinstance(step, TakeTurn)]
        # A single word only closes the call, or confirms.
        return tuple(Case(transcript=text) for text in dict.fromkeys(turns) if " " in text)

    def text_script(
        self, case: Case, dialogue: Dialogue, perturbation: Perturbation, seed: int, language: str = "en"
    ) -> TextScript:
        """For a scenario that `suits_text`."""
        written_in = language_of(language)
        own = written_in.vocabulary.own_lines
        if own and "confirmation" not in case.model_fields_set:
            case = case.model_copy(update={"confirmation": own["confirmation"]})
        return TextScript(
            name=self.name,
            check=cast(TextCheck, self.check),
            case=_added(_added(case, self.conduct), dialogue),
            perturbation=perturbation,
            opening=perturb(
                case.transcript, perturbation, written_in, seed=seed, identifiers=case.identifiers
            ),
            language=language,
            door=dialogue.door,
        )

    def script(
        self,
        persona: Persona,
        dialogue: Dialogue,
        bargeintype: BargeInType | None,
        policy: Policy | None = None,
        language: str = "en",
    ) -> Script:
        """Raises Misfit."""
        steps = self.steps_for(dialogue, language)
        if dialogue.door and _straddles_door(steps):
            cause = f"'{self.name}' cuts into the greeting, which comes before the door, and then goes on"
            raise Misfit(Flaw((), cause, "make its later steps a scenario of their own"))
        if bargeintype == "hotword":
            steps = tuple(self._with_hotword(step, dialogue.hotwords) for step in steps)
        return Script(
            name=self.name,
            check=self.check,
            steps=steps,
            cut_in_ms=self.cut_in_ms or persona.cut_in_ms,
            pause_ms=self.pause_ms or persona.pause_ms,
            patience_ms=persona.patience_ms or self.patience_ms,
            ask_for_long_answer=dialogue.ask_for_long_answer,
            also=self.also,
            hotwords=dialogue.hotwords,
            greets=dialogue.greets,
            policy=policy or Policy(),
            conduct=_added(self._conduct_for(dialogue), dialogue),
            unconfirmed=tuple(name for name in self.assumes if name not in dialogue.lines),
            vouched=tuple((name, text) for name in self.assumes if (text := dialogue.lines.get(name))),
            language=language,
            door=dialogue.door,
        )

    def steps_for(self, dialogue: Dialogue, language: str = "en") -> tuple[Step, ...]:
        """With their lines filled in. Raises Misfit."""
        lines = self._lines_for(dialogue, language)
        nulls = [mention for mention in mentions(self.steps) if lines[mention.name] is None]
        fix = "give it a text, or leave the scenario out"
        for null in nulls:
            if not may_be_null(null, self.steps):
                cause = f"it is empty, but '{self.name}' needs it: only a whole turn can be left out"
                raise Misfit(Flaw(("lines", null.name), cause, fix))
        steps = tuple(filled(self.steps, lines))
        if nulls and any(nothing_to_judge(self.check, steps)):
            cause = f"it is empty, which leaves '{self.name}' nothing to judge"
            raise Misfit(Flaw(("lines", nulls[-1].name), cause, fix))
        for flaw in cues_not_in_prompt(steps):
            raise Misfit(Flaw(("lines",), f"in '{self.name}', {flaw.cause}", flaw.fix))
        return steps

    def _conduct_for(self, dialogue: Dialogue) -> Conduct:
        """Raises Misfit."""
        lines = {f"{{{name}}}": text for name, text in self._lines_for(dialogue).items()}
        identifiers = tuple(filter(None, (lines.get(each, each) for each in self.conduct.identifiers)))
        said = [_words(step) for step in self.steps_for(dialogue)]
        for identifier in identifiers:
            if not any(mentions_in_any_language(text, identifier) for text in said):
                cause = f"in '{self.name}', the caller never says the identifier {identifier[:80]!r}"
                raise Misfit(
                    Flaw(("lines",), cause, "write it the same in the request and as the identifier")
                )
        return self.conduct.model_copy(update={"identifiers": identifiers})

    def _lines_for(self, dialogue: Dialogue, language: str = "en") -> dict[str, str | None]:
        hotword = (language_of(language).vocabulary.own_lines or ENGLISH.vocabulary.own_lines)["hotword"]
        return {
            "ask_for_long_answer": dialogue.ask_for_long_answer,
            "longest_hotword": max(dialogue.hotwords, key=len, default=hotword),
            **self.lines,
            **dialogue.lines,
        }

    def _with_hotword(self, step: Step, hotwords: tuple[str, ...]) -> Step:
        if not isinstance(step, CutIn) or step.is_aside:
            return step
        if not hotwords:
            cause = f"under bargeintype hotword, '{self.name}' needs the agent's hotwords, and none is known"
            raise Misfit(Flaw((), cause, "list them in agent.dialogue.hotwords, such as [operator]"))
        if step.under_hotword == "keep" or any(holds(step.say or step.press or "", h) for h in hotwords):
            return step
        return step.model_copy(update={"say": hotwords[0], "press": None, "recording": None})


def _straddles_door(steps: tuple[Step, ...]) -> bool:
    prompts = [step.prompt if isinstance(step, CutIn) else None for step in steps]
    return prompts[0] == "greeting" and any(prompt != "same" for prompt in prompts[1:])


def _words(step: Step) -> str:
    if isinstance(step, TakeTurn):
        return " ".join(step.say)
    return "" if isinstance(step, Listen) else step.say or ""


CONTROL_NAME = "control"
# An idle prompt that comes later than this is too late to pass for a reply: a deaf agent's timer runs on
# through the caller's wait and its longest turn. Only the call that is otherwise shorter waits so long.
_IDLE_WAIT_MS = 17_000
# Some idle timers run from the start of a call, and some only after a turn, so one call waits for each.
_CONTROL_STEPS: tuple[tuple[Step, ...], ...] = (
    (Listen(do="listen", silent_ms=_IDLE_WAIT_MS),),
    (Listen(do="listen", prompt="greeting", silent_ms=NO_REPLY_MS), Listen(do="listen")),
)


def control_script(script: Script, number: int) -> Script:
    """What a route's control call of this number does, to hear how the agent speaks, waits and stops."""
    steps = _CONTROL_STEPS[number % len(_CONTROL_STEPS)]
    if len(steps) > 1:
        steps = (*steps, CutIn(do="cut-in", say=script.ask_for_long_answer, at=Cue(into_ms=1000)))
    own = {"name": CONTROL_NAME, "check": "completes", "also": (), "steps": steps, "retries": 0}
    return script.model_copy(update=own | {"patience_ms": None, "unconfirmed": (), "vouched": ()})


CONTROL = Scenario(name=CONTROL_NAME, check="completes", steps=_CONTROL_STEPS[0])


@dataclass(frozen=True)
class Rules:
    """What the agent is held to in one call."""

    limits: Limits
    bargeintype: BargeInType = "speech"
    bargein: bool = True
    kill_on_barge_in: bool = True
    endpointing_ms: int | None = None
    takes_trace: bool = True
    """Whether the route gives the agent a `{trace_url}`."""

    @property
    def speech_stops(self) -> bool:
        """Whether any speech should stop an ordinary prompt."""
        return self.bargein and self.kill_on_barge_in and self.bargeintype == "speech"
