"""The steps that a caller's script is made of, and the named lines that fill them in."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    TypeAdapter,
    model_validator,
)

from presets.model import BadValue, label_of

# The steps that a caller's script is made of.


def as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _has_words(text: str) -> str:
    if not re.search(r"\w", text):
        raise BadValue(f"there is nothing to say in {text[:40]!r}", "write it as words")
    return text


def _key(value: object) -> str:
    if not (isinstance(value, str | int) and re.fullmatch(r"[0-9*#]", str(value))):
        raise BadValue("this is not one key", 'write a digit, "*" or "#", with a step for each key')
    return str(value)


Line = Annotated[str, StringConstraints(strip_whitespace=True, max_length=500), AfterValidator(_has_words)]
Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000), AfterValidator(_has_words)]
Lines = Annotated[tuple[Line, ...], BeforeValidator(as_list), Field(max_length=20)]
Key = Annotated[str, BeforeValidator(_key, json_schema_input_type=str | int)]
Sound = Literal["cough", "sneeze", "bark", "baby", "horn", "door"]
Sounds = Annotated[tuple[Sound, ...], BeforeValidator(as_list), Field(max_length=20)]
# English is not stored, so that a script is the same as one from before there were languages.
LanguageTag = Annotated[str, Field(exclude_if=lambda tag: tag == "en")]


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def _require_one(self, *names: str) -> None:
        given = [name for name in names if getattr(self, name) not in (None, ())]
        if len(given) > 1:
            raise BadValue(f"{' and '.join(given)} cannot go together", "keep one of them")
        if not given:
            quote = ', with "#" in quotes' if "press" in self.model_fields_set else ""
            raise BadValue(f"one of {', '.join(names)} is needed", f"give one of them{quote}")


class Cue(Model):
    """A moment in the agent's utterance."""

    into_ms: int | None = Field(None, ge=100, le=30_000, description="From its first audible sample.")
    before_end_ms: int | None = Field(
        None,
        ge=50,
        le=10_000,
        description="May cost a try, to learn the prompt's length.",
    )
    pause: int | None = Field(None, ge=1, le=20, description="In its first pause, its second, and so on.")
    word: Line | None = None
    prompt: Line | None = Field(None, description="The utterance's whole text, which `word` needs.")

    @model_validator(mode="after")
    def _has_one_anchor(self) -> Self:
        self._require_one("into_ms", "before_end_ms", "pause", "word")
        if (self.word is None) != (self.prompt is None):
            raise BadValue("a word is found in its prompt's text", "give both 'word' and 'prompt'")
        return self


class Expect(Model):
    """What must become of a step's words, where the agent is meant to take them."""

    heard: bool = Field(False, description="They are in the trace, as one turn; or not, if to be dropped.")
    reply_has: Lines = ()
    reply_lacks: Lines = ()
    moves_on: bool = Field(False, description="The reply is not the same prompt again.")


class _Makes(Model):
    say: Line | None = None
    press: Key | None = None
    sound: Sounds = Field((), description="Of several, each call draws one.")
    later_ms: int = Field(0, ge=0, le=20_000, description="Added to the step's moment.")
    expect: Expect = Expect()


class CutIn(_Makes):
    """Speak, press a key or make a sound over a prompt."""

    do: Literal["cut-in"]
    bystander: Line | None = Field(None, description="Said by somebody else, further off.")
    recording: str | None = Field(None, min_length=1, description="Played in place of the persona's voice.")
    at: Cue | None = Field(None, description="Unset, the caller cuts in when the persona does.")
    prompt: Literal["next", "same", "greeting"] = Field(
        "next", description="`same` is the one that the step before cut into, if it plays on."
    )
    backchannel: bool = Field(False, description="The words only show that the caller is listening.")
    protected: bool = Field(False, description="The prompt's own bargein is false.")
    queued: bool = Field(False, description="More prompts are queued behind this one.")
    under_hotword: Literal["replace", "keep"] = Field(
        "replace", description="`replace` says the first hotword, unless the line holds one."
    )

    @model_validator(mode="before")
    @classmethod
    def _names_its_recording(cls, step: object) -> object:
        if isinstance(step, dict) and isinstance(step.get("recording"), str) and not step.get("say"):
            return step | {"say": f"(recording {label_of(step['recording'])})"}
        return step

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        self._require_one("say", "press", "sound", "bystander")
        if self.backchannel and not self.say:
            raise BadValue("a backchannel is spoken", "give its words in 'say', or remove 'backchannel'")
        return self

    @property
    def is_aside(self) -> bool:
        """Whether the step makes a sound that is no attempt to take the turn."""
        return bool(self.sound or self.bystander or self.backchannel)


class Listen(Model):
    """Stay silent through the greeting and a long reply, which the caller asks for if need be."""

    do: Literal["listen"]
    prompt: Literal["reply", "greeting"] = Field("reply", description="`greeting` asks for nothing.")
    silent_ms: int = Field(0, ge=0, le=60_000, description="Then wait this long for an idle prompt.")


class TakeTurn(Model):
    """Wait until the agent has finished, then speak, pausing between the parts."""

    do: Literal["take-turn"]
    say: Lines = Field(min_length=1)
    pause_ms: int | None = Field(None, ge=50, le=5000, description="Replaces the persona's.")
    expect: Expect = Expect()


class Resume(_Makes):
    """Go on just after the agent has taken the caller's turn to be over, before it replies."""

    do: Literal["resume"]

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        self._require_one("say", "press", "sound")
        return self


Step = Annotated[CutIn | Listen | TakeTurn | Resume, Field(discriminator="do")]


# Named lines: a step writes "{name}", and the scenario or the agent's dialogue gives the text.

FROM_DIALOGUE = {"ask_for_long_answer": "ask_for_long_answer", "longest_hotword": "hotwords"}
"""Lines that every scenario has, and the key of `agent.dialogue` that each comes from."""

Place = tuple[str | int, ...]

_NAMED = re.compile(r"\{\s*(\w+)\s*\}")
_STEP: TypeAdapter[Step] = TypeAdapter(Step)


def _line_name(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name):
        raise BadValue("this cannot name a line", "use up to 64 of a-z, 0-9 and _, a letter first")
    if name in FROM_DIALOGUE:
        raise BadValue("this line has a setting of its own", f"set agent.dialogue.{FROM_DIALOGUE[name]}")
    return name


LineName = Annotated[str, AfterValidator(_line_name)]


class Mention(NamedTuple):
    name: str
    place: Place
    """From the list of steps, such as (1, "expect", "reply_has", 0)."""
    alone: bool
    """Whether it is the whole text. Only then is it filled in."""


def mentions(steps: Sequence[Step]) -> Iterator[Mention]:
    return _mentions([step.model_dump() for step in steps], ())


def _mentions(value: object, place: Place) -> Iterator[Mention]:
    if isinstance(value, dict | list | tuple):
        for key, entry in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _mentions(entry, (*place, key))
    elif isinstance(value, str) and (named := _NAMED.search(value)):
        yield Mention(named[1], place, named[0] == value)


def may_be_null(mention: Mention, steps: Sequence[Step]) -> bool:
    """Only the whole of a turn can be left out, as when the agent needs no asking."""
    step = steps[int(mention.place[0])]
    return isinstance(step, TakeTurn) and len(step.say) == 1 and mention.place[1] == "say"


def filled(steps: Sequence[Step], lines: Mapping[str, str | None]) -> Iterator[Step]:
    """A turn whose line is null is left out, with what resumes it."""
    left_out = False
    for step in steps:
        body = _filled(step.model_dump(), lines)
        if not isinstance(step, Resume):
            left_out = isinstance(step, TakeTurn) and None in body["say"]
        if not left_out:
            yield _STEP.validate_python(body)


def _filled(value: object, lines: Mapping[str, str | None]) -> Any:
    if isinstance(value, dict):
        return {key: _filled(entry, lines) for key, entry in value.items()}
    if isinstance(value, tuple):
        return [_filled(entry, lines) for entry in value]
    if isinstance(value, str) and (named := _NAMED.fullmatch(value)):
        return lines[named[1]]
    return value
