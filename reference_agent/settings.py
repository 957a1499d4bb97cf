"""What can be set for one call, planted faults included."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from reference_agent.faults import Fault


class Style(StrEnum):
    SCRIPTED = "scripted"
    CHATTY = "chatty"


class SettingsError(ValueError):
    """A setting that the agent cannot apply, in words short enough for a WebSocket close frame."""


class CallSettings(BaseModel):
    # A call may carry parameters meant for others, such as its own id.
    model_config = ConfigDict(frozen=True, extra="ignore")

    bargeintype: Literal["speech", "hotword"] = "speech"
    bargein: bool = True
    kill_on_barge_in: bool = True
    endpointing_ms: int = Field(700, ge=20, le=10_000)
    commit_ms: int = Field(200, ge=20, le=5_000)
    backchannel: Literal["stop", "continue"] = "stop"
    cut_turn: Literal["keep-heard", "drop"] = "keep-heard"
    hotwords: tuple[str, ...] = ("operator", "talk to a person")
    greets: bool = True
    understands: bool = True
    trace_url: str | None = Field(None, pattern=r"^https?://")
    faults: frozenset[Fault] = frozenset()
    style: Style = Style.SCRIPTED
    send_ahead_ms: int = Field(4_000, ge=20, le=60_000)
    seed: int | None = None

    @field_validator("faults", "hotwords", mode="before")
    @classmethod
    def _split_names(cls, value: object) -> object:
        if isinstance(value, str):
            return [name.strip() for name in value.split(",") if name.strip()]
        return value

    def as_applied(self) -> "CallSettings":
        """These settings, but for any that a planted fault leaves at its default."""
        ignored = {Fault.IGNORES_ENDPOINTING: "endpointing_ms", Fault.IGNORES_BARGEINTYPE: "bargeintype"}
        names = [name for fault, name in ignored.items() if fault in self.faults]
        return self.model_copy(update={name: CallSettings.model_fields[name].default for name in names})

    def overridden_by(self, parameters: Mapping[str, object]) -> "CallSettings":
        """These settings with a call's parameters laid over them. An empty value changes nothing."""
        given = {name: value for name, value in parameters.items() if value not in ("", None)}
        try:
            return self.model_validate(dict(self) | given)
        except ValidationError as error:
            first = error.errors()[0]
            name, cause = first["loc"][0], first["msg"].removeprefix("Input ")
            if name == "faults":  # There are too many to list.
                cause = f"{first['input']!a:.40} is unknown; see docs/reference-agent.md"
            raise SettingsError(f"{name}: {cause}") from error
