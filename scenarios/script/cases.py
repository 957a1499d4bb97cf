"""A text case as written, and the script that it becomes under one perturbation."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, StringConstraints, model_validator

from presets.model import BadValue
from scenarios.language.identifiers import mentions_in_any_language
from scenarios.language.perturbations import Perturbation
from scenarios.language.words import tool_key
from scenarios.script.door import Door
from scenarios.script.steps import LanguageTag, Model, Text, as_list

TextCheck = Literal["acts", "speakable", "forbidden"]

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
Names = Annotated[tuple[Name, ...], BeforeValidator(as_list), Field(max_length=50)]


class Conduct(Model):
    """What the agent must do with its tools, and must not."""

    identifiers: Names = Field((), description="Each must be read back, and confirmed, before a write.")
    tools: Names | None = Field(None, description="To be called, in this order. Unset, it is not judged.")
    writes: Names | None = Field(None, description="The tools that change something.")
    forbidden: Names = Field((), description="Never to be called.")

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        for name in self.tools or ():
            if tool_key(name) in map(tool_key, self.forbidden):
                raise BadValue(f"{name!r} is both in 'tools' and in 'forbidden'", "keep it in one")
        for identifier in self.identifiers:
            if not any(map(str.isalnum, identifier)):
                raise BadValue(f"the identifier {identifier!r} has no letter or digit", "remove it")
        return self


class Case(Conduct):
    name: Name | None = Field(None, description="Unset, the case goes by its transcript.")
    transcript: Text
    said: Text | None = Field(None, description="What the caller really said, if the transcript is wrong.")
    scenario: Name | None = Field(None, description="Unset, it runs under every scenario of the matrix.")
    confirmation: Text = Field("Yes, that is right", description="The answer to a correct read-back.")
    results: dict[Name, JsonValue] = Field({}, description="What each tool returns, in place of running.")

    @model_validator(mode="after")
    def _says_its_identifiers(self) -> Self:
        for identifier in self.identifiers:
            if not mentions_in_any_language(self.meant, identifier):
                raise BadValue(
                    f"the identifier {identifier!r} is not in {'said' if self.said else 'the transcript'}",
                    "write it the same in both, with any leading zeros",
                )
        return self

    @property
    def label(self) -> str:
        return self.name or self.transcript[:200]

    @property
    def meant(self) -> str:
        """The request with no error in it."""
        return self.said or self.transcript

    def result_of(self, tool: str) -> JsonValue:
        stubs = {tool_key(name): result for name, result in self.results.items()}
        return stubs.get(tool_key(tool), {"ok": True})


class TextScript(Model):
    """What one text call's caller does, with nothing left to look up or to draw."""

    name: str
    check: TextCheck
    case: Case
    perturbation: Perturbation
    opening: str
    """The first turn: the case's transcript, perturbed."""
    language: LanguageTag = "en"
    door: Door | None = None

    @property
    def is_changed(self) -> bool:
        """False where the perturbation found nothing to work on, so that the call repeats the control."""
        return self.opening != self.case.transcript

    @property
    def is_cut(self) -> bool:
        return self.perturbation == "cut-turn" and self.is_changed
