"""Settings read from the environment."""

from pathlib import Path

from platformdirs import user_cache_path
from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TALKOVER_", env_ignore_empty=True, frozen=True)

    home: Path = Path(".talkover")
    database_url: str | None = None
    cache_dir: Path = Field(default_factory=lambda: user_cache_path("talkover"))
    lease_s: float = Field(10, ge=2, le=600)
    calls_per_worker: int = Field(100, ge=1, le=1000)

    @property
    def database(self) -> str:
        return self.database_url or f"sqlite:///{self.home.resolve() / 'talkover.db'}"
