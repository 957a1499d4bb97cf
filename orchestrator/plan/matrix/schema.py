"""The matrix file's sections, as users write them. Axes and routes are read by their own modules."""

import re
from typing import Annotated

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from orchestrator.plan.document.values import MAX_INTEGER, as_text
from orchestrator.problems import shown
from orchestrator.spec import GateRules, Scalar
from presets.model import BadValue
from scenarios.language.registry import known_tag, language_of
from scenarios.script.model import Dialogue, Limits, Policy

MAX_CALLS = 1_000_000
MAX_SAMPLE = 100_000
MAX_ROUTES = 50
MAX_EXCLUDES = 1_000
MAX_AXIS_VALUES = 1_000
MAX_NAME_CHARS = 200
MAX_DESTINATIONS = 1_000
MAX_SECRETS = 50

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def _name(text: str) -> str:
    if not text.strip() or len(text) > MAX_NAME_CHARS or _CONTROL_CHARACTER.search(text):
        raise BadValue(
            f"{shown(text)} cannot be a name", f"use 1 to {MAX_NAME_CHARS} printable characters on one line"
        )
    return text


def _version(number: int) -> int:
    if number != 1:
        raise BadValue(f"there is no matrix format {number}", "write 1; an agent's goes in agent.version")
    return number


def _secret_name(value: object) -> object:
    # The value is not quoted, since it may be the secret itself.
    if not (isinstance(value, str) and re.fullmatch(r"(?!TALKOVER_SECRET_)\w{1,200}", value, re.ASCII)):
        raise BadValue(
            "this does not name a secret",
            "write NAME alone, in letters, digits and _, for the service's TALKOVER_SECRET_NAME",
        )
    return value


def _single(value: object) -> object:
    if not isinstance(value, Scalar):
        raise BadValue(
            f"expected text, a number, true or false, found {shown(value)}",
            "write one value, in quotes if it starts with a brace or a bracket",
        )
    return value


def _text(value: object) -> object:
    return as_text(value) if isinstance(value, Scalar) else value


Text = Annotated[str, BeforeValidator(_text)]
Name = Annotated[Text, AfterValidator(_name)]
Single = Annotated[Scalar, BeforeValidator(_single)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _empty_is_absent(cls, value: object) -> object:
        """A key is left empty when everything under it is commented out."""
        if not isinstance(value, dict):
            return value
        return {key: item for key, item in value.items() if item is not None or key not in cls.model_fields}


class AgentSection(Section):
    name: Name
    version: Name | None = None
    metadata: dict[Name, Single] = {}
    command: str | None = Field(
        None, pattern=r"^[^\x00]+$", description="A local run starts the agent with it."
    )
    start_timeout_s: float = Field(120, ge=0.1, le=3600, description="How long `command` may take to listen.")
    max_concurrent_calls: int = Field(2, ge=1, le=100_000)
    max_calls_per_s: float | None = Field(
        None,
        ge=0.001,
        le=100_000,
        description="Calls started a second, redials included. The lowest of an agent's live runs applies.",
    )
    language: Annotated[Text, AfterValidator(known_tag)] = Field("en", description="A BCP 47 tag.")
    dialogue: Dialogue = Field(Dialogue(), validate_default=True)
    policy: Policy = Policy()
    routes: dict[Name, object] = Field(min_length=1, max_length=MAX_ROUTES)

    @field_validator("dialogue")
    @classmethod
    def _in_its_language(cls, dialogue: Dialogue, info: ValidationInfo) -> Dialogue:
        own = language_of(info.data.get("language", "en")).vocabulary.own_lines
        if not own or "ask_for_long_answer" in dialogue.model_fields_set:
            return dialogue
        return dialogue.model_copy(update={"ask_for_long_answer": own["ask_for_long_answer"]})


class WebhookSection(Section):
    url: str
    secret: Annotated[str, BeforeValidator(_secret_name)]


class MatrixFile(Section):
    version: Annotated[int, AfterValidator(_version)] = 1
    name: Name | None = None
    labels: dict[Name, Text] = {}
    agent: AgentSection
    matrix: dict[str, object]
    exclude: object = None
    cases: object = None
    sample: int | None = Field(None, ge=1, le=MAX_SAMPLE)
    repeats: int = Field(1, ge=1, le=MAX_CALLS)
    seed: int | None = Field(None, ge=0, le=MAX_INTEGER)
    limits: Limits = Limits()
    gate: GateRules = GateRules()
    webhook: WebhookSection | None = None
