"""Who calls: a voice, and a disposition that shapes every scenario. Planning reads this, so it is light."""

from collections.abc import Iterable
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, field_validator

from personas.augment import Augment
from personas.voices.base import VoiceError
from personas.words import spanish
from personas.words.english import objection
from personas.words.recorded import Catalogue


class PiperVoiceName(BaseModel):
    """A voice from rhasspy/piper-voices."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    piper: str = Field(pattern=r"^[a-z]{2,3}_[A-Z]{2}-\w+-(x_low|low|medium|high)$")

    @property
    def locale(self) -> str:
        return self.piper.partition("-")[0]


# A voice's first letter. Kokoro's other languages need another phonemiser than Piper's.
KOKORO_LOCALES = {"a": "en_US", "b": "en_GB", "e": "es", "f": "fr_FR", "h": "hi", "i": "it", "p": "pt_BR"}


class KokoroVoiceName(BaseModel):
    """A voice from onnx-community/Kokoro-82M-v1.0-ONNX."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kokoro: str = Field(pattern=f"^[{''.join(KOKORO_LOCALES)}][fm]_[a-z]{{1,30}}$")

    @property
    def locale(self) -> str:
        return KOKORO_LOCALES[self.kokoro[0]]


# Neither of these quotes the value, which may be a credential put in the wrong place.


def require_base_url(url: str, added: str, *, example: str) -> str:
    try:
        parts = urlsplit(url)
        is_http = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_http = False
    if not is_http or not url.isprintable() or set(url) & set(" \\{}"):
        raise VoiceError("this is not an HTTP URL", f"write one such as {example}")
    if "@" in parts.netloc or set(url) & set("?#"):
        raise VoiceError(
            "the URL is stored, so it may have no user, query or fragment",
            "remove them, and name the token in `secret`",
        )
    if parts.path.rstrip("/").endswith(added):
        raise VoiceError(f"{added} is added to this URL", "leave it out")
    return url.rstrip("/")


def require_secret_name(name: str | None) -> str | None:
    if name is not None and not (len(name) <= 64 and name.isascii() and name.replace("_", "").isalnum()):
        raise VoiceError(
            "this is not a secret's name", "write NAME, and put the token in TALKOVER_SECRET_NAME"
        )
    return name


class EndpointVoiceName(BaseModel):
    """A voice of an OpenAI-compatible speech service."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    endpoint: str = Field(max_length=2000, description="The base URL, to which /audio/speech is added.")
    model: str = Field(min_length=1, max_length=200)
    name: str = Field(min_length=1, max_length=200, description="The service's name for the voice.")
    secret: str | None = Field(None, description="The name of the secret that holds the bearer token.")

    @field_validator("endpoint")
    @classmethod
    def _is_base_url(cls, url: str) -> str:
        return require_base_url(url, "/audio/speech", example="https://tts.example.com/v1")

    @field_validator("secret")
    @classmethod
    def _is_a_name(cls, name: str | None) -> str | None:
        return require_secret_name(name)


class RecordedVoiceName(BaseModel):
    """A folder of recordings, each named for what it says."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    recordings: str = Field(min_length=1)
    speaker: str | None = Field(None, min_length=1, max_length=200, description="As in 7_SPEAKER_0.wav.")


def _kind_of(voice: object) -> str:
    keys = vars(voice) if isinstance(voice, BaseModel) else voice if isinstance(voice, dict) else {}
    if "piper" in keys:
        return "Piper"
    if "kokoro" in keys:
        return "Kokoro"
    if "recordings" in keys or "speaker" in keys:
        return "Recorded"
    return "Endpoint" if "endpoint" in keys or "model" in keys else "Piper"


VoiceName = Annotated[
    Annotated[PiperVoiceName, Tag("Piper")]
    | Annotated[KokoroVoiceName, Tag("Kokoro")]
    | Annotated[EndpointVoiceName, Tag("Endpoint")]
    | Annotated[RecordedVoiceName, Tag("Recorded")],
    Discriminator(_kind_of),
]


class Persona(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str
    description: str = ""
    voice: VoiceName = PiperVoiceName(piper="en_US-john-medium")
    rate: float = Field(1.0, ge=0.5, le=2.0, description="Speaking rate; 1 is the voice's own.")
    pitch_semitones: float = Field(0.0, ge=-4, le=4, description="Pitch, relative to the voice's own.")
    level_dbfs: float = Field(-20.0, ge=-50, le=-10, description="RMS level of each line.")
    cut_in_ms: int = Field(1000, ge=200, le=20_000, description="How far into a prompt they cut in.")
    pause_ms: int = Field(600, ge=50, le=5000, description="How long they hesitate mid-sentence.")
    patience_ms: int | None = Field(
        None,
        ge=200,
        le=20_000,
        description="How long they bear being talked over before they break off and start again.",
    )
    augment: Augment = ()

    def __hash__(self) -> int:
        return hash((self.name, self.voice))  # The parameters of `augment` are mappings.

    @property
    def locale(self) -> str | None:
        """Of the voice. A speech service or recordings may be in any language."""
        return self.voice.locale if isinstance(self.voice, PiperVoiceName | KokoroVoiceName) else None

    @property
    def endpoint(self) -> tuple[str, str | None] | None:
        """The URL that the voice is fetched from, and the name of the secret that is sent there."""
        voice = self.voice
        return (voice.endpoint, voice.secret) if isinstance(voice, EndpointVoiceName) else None


def unspeakable(persona: Persona, text: str) -> VoiceError | None:
    """Why the voice cannot say the text as a person would, if so.

    A speech service reads text by its own rules. For recordings, see `missing_words`.
    """
    if not any(character.isalnum() for character in text):
        return VoiceError(f"there is nothing to say in {text[:40]!r}", "write it as words")
    return objection(written_out(text, persona.locale), locale=persona.locale) if persona.locale else None


def written_out(text: str, locale: str) -> str:
    """With a Spanish line's numbers in words. English ones wait until `objection` has passed them."""
    return spanish.spelled_out(text) if locale.partition("_")[0] == "es" else text


def missing_words(persona: Persona, stems: Iterable[str], text: str) -> list[str]:
    """What recordings with these file stems lack for the line. Empty for any other kind of voice."""
    if not isinstance(persona.voice, RecordedVoiceName):
        return []
    return Catalogue(stems, persona.voice.speaker).missing(text)
