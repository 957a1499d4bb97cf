"""A scenario as written, and the script that it becomes for one persona and agent."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from personas.model import Persona

BargeInType = Literal["speech", "hotword"]
Line = Annotated[str, StringConstraints(strip_whitespace=True, max_length=500, pattern=r"\w")]

NO_REPLY_MS = 10_000
# A prompt must last this long to give its echo a fair chance, and we listen to no more than the second.
LONG_PROMPT_MS, LONGEST_LISTEN_MS = 3000, 15_000


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Dialogue(_Model):
    """What built-in scenarios need to know to fit an agent."""

    hotwords: tuple[Line, ...] = ()
    ask_for_long_answer: Line = "Can you tell me in detail about everything you can help me with?"


class Limits(_Model):
    stop_ms: float = Field(800, gt=0, le=10_000, description="The longest acceptable stop.")
    reply_ms: float | None = Field(None, gt=0, le=10_000, description="Unset, latency is only reported.")
    max_call_s: float = Field(60, ge=2, le=600, description="The caller hangs up after this long.")
    lateness_ms: float = Field(50, gt=0, le=1000, description="A worker later than this voids the call.")
    audible_dbfs: float = Field(-45, ge=-70, le=-20, description="Agent audio above this is audible.")


class CutIn(_Model):
    """Speak over a prompt. Under `hotword` the caller says the agent's first hotword instead."""

    do: Literal["cut-in"]
    say: Line | None = None
    press: str | None = Field(None, pattern=r"^[0-9*#]$", description="A key, in place of speech.")
    later_ms: int = Field(0, ge=0, le=20_000, description="Added to the time at which the persona cuts in.")

    @model_validator(mode="after")
    def _says_or_presses(self) -> Self:
        if (self.say is None) == (self.press is None):
            raise ValueError("a cut-in either speaks or presses a key. Fix: give one of 'say' and 'press'")
        return self


class Listen(_Model):
    """Stay silent through a long prompt."""

    do: Literal["listen"]


class TakeTurn(_Model):
    """Wait until the agent has finished, then speak, pausing between the parts."""

    do: Literal["take-turn"]
    say: tuple[Line, ...] = Field(min_length=1, max_length=20)


Step = Annotated[CutIn | Listen | TakeTurn, Field(discriminator="do")]
MainCheck = Literal["stop", "completes", "waits", "replies"]


class Script(_Model):
    """What one call's caller does, with nothing left to look up."""

    name: str
    check: MainCheck
    steps: tuple[Step, ...]
    cut_in_ms: int
    pause_ms: int
    patience_ms: int | None = None
    ask_for_long_answer: Line

    @property
    def lines(self) -> tuple[str, ...]:
        """Every text that the caller may speak."""
        texts = [self.ask_for_long_answer]
        for step in self.steps:
            if isinstance(step, CutIn) and step.say:
                texts.append(step.say)
            elif isinstance(step, TakeTurn):
                texts.extend(step.say)
        return tuple(dict.fromkeys(texts))


class Scenario(_Model):
    name: str
    description: str = ""
    check: MainCheck = Field(description="The check that the scenario exists for.")
    steps: tuple[Step, ...] = Field(min_length=1, max_length=20)
    cut_in_ms: int | None = Field(None, ge=200, le=20_000, description="Replaces the persona's.")
    pause_ms: int | None = Field(None, ge=50, le=5000, description="Replaces the persona's.")

    @model_validator(mode="after")
    def _steps_feed_the_check(self) -> Self:
        needed = {"stop": "cut-in", "completes": "listen", "waits": "take-turn", "replies": "take-turn"}
        if all(step.do != needed[self.check] for step in self.steps):
            raise ValueError(
                f"no step gives the check '{self.check}' anything to judge. "
                f"Fix: add a step with 'do: {needed[self.check]}'"
            )
        return self

    def script(self, persona: Persona, dialogue: Dialogue, bargeintype: BargeInType | None) -> Script:
        """Raises ValueError if the dialogue lacks something that the steps need."""
        steps = self.steps
        if bargeintype == "hotword" and any(isinstance(step, CutIn) for step in steps):
            if not dialogue.hotwords:
                raise ValueError(
                    f"under bargeintype hotword, '{self.name}' cuts in with a hotword, and none is known. "
                    "Fix: list the agent's in agent.dialogue.hotwords, such as [operator]"
                )
            hotword = {"say": dialogue.hotwords[0], "press": None}
            steps = tuple(s.model_copy(update=hotword) if isinstance(s, CutIn) else s for s in steps)
        return Script(
            name=self.name,
            check=self.check,
            steps=steps,
            cut_in_ms=self.cut_in_ms or persona.cut_in_ms,
            pause_ms=self.pause_ms or persona.pause_ms,
            patience_ms=persona.patience_ms,
            ask_for_long_answer=dialogue.ask_for_long_answer,
        )


# What a control call does: hear how the agent speaks when nothing disturbs it.
CONTROL = Scenario(name="control", check="completes", steps=(Listen(do="listen"),))


@dataclass(frozen=True)
class Rules:
    """What the agent is held to in one call."""

    limits: Limits
    bargeintype: BargeInType = "speech"
    bargein: bool = True
