"""Settings read from the environment."""

import re
from ipaddress import ip_address
from pathlib import Path

from platformdirs import user_cache_path
from pydantic import Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from orchestrator.errors import InputError, Problem


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TALKOVER_", env_ignore_empty=True, frozen=True)

    home: Path = Path(".talkover")
    database_url: str | None = None
    broker_url: str | None = None
    storage_url: str | None = None
    public_url: str | None = None
    trace_base_url: str | None = None
    trace_listen: str = "127.0.0.1:0"
    allowed_hosts: str | None = None
    keep_audio_days: float | None = Field(None, gt=0, le=36_500)
    cache_dir: Path = Field(default_factory=lambda: user_cache_path("talkover"))
    lease_s: float = Field(10, ge=2, le=600)
    calls_per_worker: int = Field(200, ge=1, le=1000)
    sip_address: str | None = None
    sip_ports: str | None = None

    def __init__(self, **values: object) -> None:
        try:
            super().__init__(**values)  # type: ignore[arg-type]
        except ValidationError as error:
            problems = (
                Problem(f"TALKOVER_{each['loc'][0]}".upper(), each["msg"], "correct it, or unset it")
                for each in error.errors()
            )
            raise InputError(*problems) from None

    @field_validator("sip_address")
    @classmethod
    def _is_an_address(cls, value: str | None) -> str | None:
        if value is not None and (ip_address(value).is_unspecified or "%" in value):
            raise ValueError("this is not an address that an agent can send to")
        return value

    @field_validator("sip_ports")
    @classmethod
    def _is_a_range(cls, value: str | None) -> str | None:
        if value is not None and len(_even_ports(value)) < 2:
            raise ValueError("write at least four ports from 1024 to 65535, as in 20000-20399")
        return value

    @property
    def even_sip_ports(self) -> range:
        """Empty if any port will do."""
        return _even_ports(self.sip_ports or "")

    @property
    def database(self) -> str:
        return self.database_url or f"sqlite:///{self.home.resolve() / 'talkover.db'}"


def _even_ports(text: str) -> range:
    """An agent may send RTCP to the port after each, so that one is in the range too."""
    found = re.fullmatch(r" *([0-9]{4,5}) *- *([0-9]{4,5}) *", text)
    first, last = map(int, found.groups()) if found else (0, 0)
    return range(first + first % 2, last, 2) if first >= 1024 and last <= 65535 else range(0)
