"""A scenario as written, and the script that it becomes for one persona and agent."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, TypeAdapter, field_validator, model_validator

from personas.model import Persona
from presets.model import Preset
from presets.noises.catalog import NOISES
from presets.values import known_name
from scenarios.steps import CutIn, Line, Listen, Model, Resume, Step, TakeTurn
from scenarios.words import holds

BargeInType = Literal["speech", "hotword"]
LineName = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]{0,63}$")]

NO_REPLY_MS = 10_000
# A prompt must last this long to give its echo a fair chance, and we listen to no more than the second.
LONG_PROMPT_MS, LONGEST_LISTEN_MS = 3000, 15_000

_NAMED = re.compile(r"\{(\w+)\}")
_STEP: TypeAdapter[Step] = TypeAdapter(Step)


class Dialogue(Model):
    """What built-in scenarios need to know to fit an agent."""

    hotwords: tuple[Line, ...] = ()
    ask_for_long_answer: Line = "Can you tell me in detail about everything you can help me with?"
    greets: bool = Field(True, description="False if the agent waits for the caller to speak first.")
    lines: dict[LineName, Line | None] = Field({}, description="Replace scenarios' lines of these names.")


class Policy(Model):
    """What the agent means to do, where either choice is sound. Unset, both pass."""

    backchannel: Literal["stop", "continue"] | None = None
    cut_turn: Literal["keep-heard", "drop"] | None = None


class Limits(Model):
    stop_ms: float = Field(800, gt=0, le=10_000, description="The longest acceptable stop.")
    reply_ms: float | None = Field(None, gt=0, le=10_000, description="Unset, latency is only reported.")
    max_call_s: float = Field(60, ge=2, le=600, description="The caller hangs up after this long.")
    lateness_ms: float = Field(50, gt=0, le=1000, description="A worker later than this voids the call.")
    audible_dbfs: float = Field(-45, ge=-70, le=-20, description="Agent audio above this is audible.")
    gap_ms: float = Field(100, gt=0, le=10_000, description="Judged only where a scenario asks.")


AudioCheck = Literal[
    "stop", "ignores", "completes", "waits", "replies", "fresh-reply", "patience", "playback"
]
WordCheck = Literal["heard", "no-phantom-turn", "recovers", "history", "settles", "state", "audio-path"]
Check = Literal[AudioCheck, WordCheck]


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
    unconfirmed: tuple[str, ...] = ()
    """Lines that must have a certain effect on the agent, and that the user has not vouched for."""

    @property
    def lines(self) -> tuple[str, ...]:
        """Every text that the caller may speak."""
        texts = [self.ask_for_long_answer]
        for step in self.steps:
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
    cut_in_ms: int | None = Field(None, ge=200, le=20_000, description="Replaces the persona's.")
    pause_ms: int | None = Field(None, ge=50, le=5000, description="Replaces the persona's.")
    patience_ms: int | None = Field(None, ge=200, le=10_000, description="For a persona that has none.")
    noise: str | None = Field(None, description="For a preset that says nothing about noise.")
    snr_db: float | None = Field(None, ge=-10, le=80)

    @field_validator("noise")
    @classmethod
    def _known_noise(cls, name: str | None) -> str | None:
        return None if name is None else known_name("built-in noise", name, NOISES)

    def with_noise(self, preset: Preset) -> Preset:
        """The path of this scenario's calls. A preset's own word on noise stands, even `none`."""
        if self.noise is None or preset.noise is not None or preset.snr_db is not None:
            return preset
        return preset.overlaid({"noise": (self.noise,)}).model_copy(update={"snr_db": self.snr_db})

    @model_validator(mode="after")
    def _steps_feed_the_check(self) -> Self:
        needed = {"stop": "cut-in", "completes": "listen", "waits": "take-turn", "replies": "take-turn"}
        if self.check in needed and all(step.do != needed[self.check] for step in self.steps):
            raise ValueError(
                f"no step gives the check '{self.check}' anything to judge. "
                f"Fix: add a step with 'do: {needed[self.check]}'"
            )
        return self

    def script(
        self,
        persona: Persona,
        dialogue: Dialogue,
        bargeintype: BargeInType | None,
        policy: Policy | None = None,
    ) -> Script:
        """Raises ValueError if the dialogue lacks something that the steps need."""
        steps = tuple(self._filled_steps(dialogue))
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
            unconfirmed=tuple(name for name in self.assumes if name not in dialogue.lines),
        )

    def _filled_steps(self, dialogue: Dialogue) -> Iterator[Step]:
        """A turn whose line is null is left out, with what resumes it: the agent needs no asking."""
        lines = {
            "ask_for_long_answer": dialogue.ask_for_long_answer,
            "longest_hotword": max(dialogue.hotwords, key=len, default="Operator"),
            **self.lines,
            **dialogue.lines,
        }
        left_out = False
        for step in self.steps:
            body = _filled(step.model_dump(), lines)
            assert isinstance(body, dict)
            if not isinstance(step, Resume):
                left_out = isinstance(step, TakeTurn) and None in body["say"]
            if not left_out:
                yield _STEP.validate_python(body)

    def _with_hotword(self, step: Step, hotwords: tuple[str, ...]) -> Step:
        if not isinstance(step, CutIn) or step.sound or step.bystander or step.backchannel:
            return step
        if not hotwords:
            raise ValueError(
                f"under bargeintype hotword, '{self.name}' needs the agent's hotwords, and none is known. "
                "Fix: list them in agent.dialogue.hotwords, such as [operator]"
            )
        if step.under_hotword == "keep" or any(holds(step.say or step.press or "", h) for h in hotwords):
            return step
        return step.model_copy(update={"say": hotwords[0], "press": None})


def _filled(value: object, lines: Mapping[str, str | None]) -> object:
    if isinstance(value, dict):
        return {key: _filled(entry, lines) for key, entry in value.items()}
    if isinstance(value, tuple):
        return [_filled(entry, lines) for entry in value]
    if isinstance(value, str) and (named := _NAMED.fullmatch(value)):
        if named[1] not in lines:
            raise ValueError(f"there is no line named '{named[1]}'. Fix: add it to the scenario's 'lines'")
        return lines[named[1]]
    return value


# What a control call does: hear how the agent speaks when nothing disturbs it.
CONTROL = Scenario(name="control", check="completes", steps=(Listen(do="listen"),))


@dataclass(frozen=True)
class Rules:
    """What the agent is held to in one call."""

    limits: Limits
    bargeintype: BargeInType = "speech"
    bargein: bool = True
    kill_on_barge_in: bool = True
    endpointing_ms: int | None = None
