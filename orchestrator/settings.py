"""Settings read from the environment."""

from pathlib import Path

from platformdirs import user_cache_path
from pydantic import Field, ValidationError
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
    calls_per_worker: int = Field(100, ge=1, le=1000)

    def __init__(self, **values: object) -> None:
        try:
            super().__init__(**values)  # type: ignore[arg-type]
        except ValidationError as error:
            problems = (
                Problem(f"TALKOVER_{each['loc'][0]}".upper(), each["msg"], "correct it, or unset it")
                for each in error.errors()
            )
            raise InputError(*problems) from None

    @property
    def database(self) -> str:
        return self.database_url or f"sqlite:///{self.home.resolve() / 'talkover.db'}"
