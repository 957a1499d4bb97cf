"""Agents that ElevenLabs, Vapi and Retell run. A route's URL is the platform's API, which opens each call."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal, TypeVar
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, JsonValue, field_validator

from orchestrator.plan.addresses import check_url
from orchestrator.plan.protocols.base import AnyProtocol, Options, Protocol, Wire
from orchestrator.plan.protocols.carriers import FromText
from orchestrator.plan.protocols.sip import Sip, address_of
from orchestrator.problems import child, refusal
from orchestrator.spec import Route
from presets.model import BadValue

API_HOSTS = {"api.elevenlabs.io": "elevenlabs", "api.vapi.ai": "vapi", "api.retellai.com": "retell"}


def _printable(text: str) -> str:
    if not text.isprintable():
        raise BadValue("this holds a line break or another control character", "remove it")
    return text


_Id = Annotated[str, Field(min_length=1, max_length=1000), AfterValidator(_printable)]


class HostedOptions(Options):
    api_key: _Id | None = Field(None, description="A secret, which goes only to the host in `url`.")
    overrides: dict[str, JsonValue] = Field(
        {}, description="More of the agent's settings for this call, by the API's names."
    )
    set_by_talkover: ClassVar[dict[tuple[str, ...], str]] = {}
    """Places in `overrides` that may not be written, each with its fix."""
    sections: ClassVar[tuple[tuple[str, ...], ...]] = ()
    """Places in `overrides` that talkover adds to."""

    @field_validator("overrides")
    @classmethod
    def _leaves_ours_alone(cls, overrides: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for path in cls.sections:
            if not isinstance(found(overrides, *path), dict | None):
                raise BadValue(f"{'.'.join(path)} is not a mapping", "give its fields, or leave it out")
        for path, fix in cls.set_by_talkover.items():
            if found(overrides, *path) is not None:
                raise BadValue(f"{'.'.join(path)} cannot be set here", fix)
        return overrides


def found(value: Any, *path: str) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


OwnOptions = TypeVar("OwnOptions", bound=HostedOptions)


class _Hosted(Protocol[OwnOptions]):
    schemes: ClassVar[tuple[str, ...]] = ("https", "http")
    secret_options = frozenset({"api_key"})
    title: ClassVar[str]
    example: ClassVar[str]
    agent_option: ClassVar[str]
    """The option that chooses among agents or their versions."""

    def check_url(self, url: str, field: str) -> None:
        check_url(url, self.schemes, field, example=self.example)

    def why_not_per_call(self, setting: str) -> tuple[str, str] | None:
        if setting in self.native_settings or setting.startswith("settings."):
            return None
        example = f"{self.agent_option}: {{axis: {setting}, values: {{…}}}}"
        fix = f"give one value to declare what the agent uses, or choose by an option such as {example}"
        return f"{self.title} cannot set it for one call", fix

    def why_no_keys(self, options: OwnOptions) -> str | None:
        return f"{self.title} takes no keys over WebSocket"


class ElevenLabsOptions(HostedOptions):
    agent_id: _Id | None = Field(None, description="The agent to call.")
    branch_id: _Id | None = Field(None, description="A branch of the agent.")
    version_id: _Id | None = Field(None, description="A version of the agent.")
    environment: _Id | None = Field(None, description="The agent's environment.")
    rate_hz: Annotated[Literal[8000, 16000], FromText] = Field(16000, description="The recording's rate.")
    """The server names the formats on the wire."""
    tool_results: dict[str, JsonValue] = Field(
        {}, description='Each client tool\'s result, by name, in place of `{"status": "ok"}`.'
    )
    set_by_talkover: ClassVar = {
        ("conversation", "text_only"): "remove it, as the agent must speak",
        **dict.fromkeys(
            [("turn", name) for name in ("turn_eagerness", "turn_timeout", "interruption_ignore_terms")],
            "ElevenLabs does not take it for one call; set it on a branch, and give options.branch_id",
        ),
    }

    @property
    def choice(self) -> dict[str, str]:
        return self.model_dump(
            include={"agent_id", "branch_id", "version_id", "environment"}, exclude_none=True
        )


class _ElevenLabs(_Hosted[ElevenLabsOptions]):
    options, title, example = ElevenLabsOptions, "ElevenLabs", "https://api.elevenlabs.io"
    agent_option = "branch_id"
    schemes = ("https", "http", "wss", "ws")

    def wire(self, options: ElevenLabsOptions) -> Wire:
        return Wire("pcm16", options.rate_hz)

    def check_route(self, route: Route, options: ElevenLabsOptions, field: str) -> None:
        if route.url.lower().startswith("ws"):
            if options.choice or options.api_key:
                cause = "these are for the API's address, and the URL is a conversation's"
                fix = f"write {self.example} as the url, or remove the key and the ids"
                raise refusal(child(field, "options"), cause, fix)
        elif options.agent_id is None:
            raise refusal(child(field, "options", "agent_id"), "it is missing", "give the agent's id")
        elif (options.branch_id or options.version_id) and not (options.api_key or route.headers):
            cause = "a branch or a version is chosen by a signed URL, which takes a key"
            raise refusal(child(field, "options", "api_key"), cause, 'give it, as "{secret.NAME}"')


class VapiOptions(HostedOptions):
    assistant_id: _Id = Field(description="The assistant to call.")
    rate_hz: Annotated[Literal[8000, 16000, 24000], FromText] = Field(16000, description="The audio's rate.")
    num_words: int | None = Field(None, ge=0, le=10, description="`stopSpeakingPlan.numWords`.")
    voice_seconds: float | None = Field(
        None, ge=0, le=0.5, description="`stopSpeakingPlan.voiceSeconds`. It also sets `numWords` to 0."
    )
    backoff_seconds: float | None = Field(None, ge=0, le=10, description="`stopSpeakingPlan.backoffSeconds`.")
    wait_seconds: float | None = Field(None, ge=0, le=5, description="`startSpeakingPlan.waitSeconds`.")
    sections = (("startSpeakingPlan",), ("stopSpeakingPlan",))
    set_by_talkover: ClassVar = {
        ("clientMessages",): "remove it, as talkover asks for those that it reads",
        ("variableValues",): "give them as the route's parameters",
    }


_VAPI_LONGEST_MS = 3000


class _Vapi(_Hosted[VapiOptions]):
    options, title, example, agent_option = VapiOptions, "Vapi", "https://api.vapi.ai", "assistant_id"
    native_settings = frozenset({"endpointing_ms"})

    def wire(self, options: VapiOptions) -> Wire:
        return Wire("pcm16", min(options.rate_hz, 16000))

    def check_route(self, route: Route, options: VapiOptions, field: str) -> None:
        if options.num_words and options.voice_seconds is not None:
            cause = "Vapi ignores it unless num_words is 0"
            raise refusal(child(field, "options", "voice_seconds"), cause, "set only one of them")

    def check_settings(self, options: VapiOptions, settings: Mapping[str, object], field: str) -> None:
        if not isinstance(wait_ms := settings.get("endpointing_ms"), int):
            return
        if wait_ms > _VAPI_LONGEST_MS:
            cause = f"the matrix asks for endpointing_ms {wait_ms}, and Vapi takes at most {_VAPI_LONGEST_MS}"
            raise refusal(field, cause, "lower it")
        for name in ("smartEndpointingPlan", "customEndpointingRules", "transcriptionEndpointingPlan"):
            if found(options.overrides, "startSpeakingPlan", name) is not None:
                cause = "the matrix sets endpointing_ms, and this would take its place"
                place = child(field, "options", "overrides", "startSpeakingPlan", name)
                raise refusal(place, cause, "remove one of them")


_RETELL_SIP = "sip:sip.retellai.com;transport=tcp"
_LEAST_ENDPOINTING_MS = {"azure": 100, "deepgram": 10, "soniox": 500, "assemblyai": 100}


class RetellOptions(HostedOptions):
    agent_id: _Id = Field(description="The agent to call.")
    agent_version: Annotated[int | _Id, FromText] | None = Field(None, description="A version of the agent.")
    sip_url: str = Field(
        _RETELL_SIP, description="Retell's SIP server. Use `transport=tls` to encrypt the call."
    )
    codec: Literal["g711-ulaw", "g711-alaw", "g722"] = Field("g711-ulaw", description="The codec offered.")
    monitor: bool = Field(True, description="Whether to read a trace from Retell's monitor socket.")
    interruption_sensitivity: float | None = Field(None, ge=0, le=1, description="As in Retell's API.")
    responsiveness: float | None = Field(None, ge=0, le=1, description="As in Retell's API.")
    denoising_mode: (
        Literal["no-denoise", "noise-cancellation", "noise-and-background-speech-cancellation"] | None
    ) = Field(None, description="As in Retell's API.")
    stt_provider: Literal["azure", "deepgram", "soniox", "assemblyai"] | None = Field(
        None, description="The agent's recogniser, which Retell needs to set `endpointing_ms`."
    )
    sections = (("agent",),)


class _Retell(_Hosted[RetellOptions]):
    options, title, example = RetellOptions, "Retell", "https://api.retellai.com"
    agent_option = "agent_version"
    native_settings = frozenset({"endpointing_ms", "bargein", "kill_on_barge_in"})

    def wire(self, options: RetellOptions) -> Wire:
        return Wire(options.codec, 16000 if options.codec == "g722" else 8000)

    def check_route(self, route: Route, options: RetellOptions, field: str) -> None:
        place = child(field, "options", "sip_url")
        self.check_url(route.url, child(field, "url"))
        if "sip_url" not in options.model_fields_set and urlsplit(route.url).hostname not in API_HOSTS:
            cause = "the URL is not Retell's own, so its calls cannot be at Retell's SIP address"
            raise refusal(place, cause, "give that server's, as in sip:127.0.0.1:5060")
        Sip().check_url(options.sip_url, place)
        if "@" in options.sip_url:
            raise refusal(place, "the user will be the id of each call", "write the host alone")

    def check_settings(self, options: RetellOptions, settings: Mapping[str, object], field: str) -> None:
        modes = [settings[name] for name in ("bargein", "kill_on_barge_in") if settings.get(name) is not None]
        if modes and all(modes) and options.interruption_sensitivity == 0:
            cause = "at 0 the agent is never interrupted, and the matrix says that it is"
            raise refusal(child(field, "options", "interruption_sensitivity"), cause, "raise it")
        place, wait_ms = child(field, "options", "stt_provider"), settings.get("endpointing_ms")
        if not isinstance(wait_ms, int):
            if options.stt_provider:
                cause = "Retell takes it only with endpointing_ms, which the matrix does not set"
                raise refusal(place, cause, "set matrix.endpointing_ms, or remove it")
            return
        if options.stt_provider is None:
            cause = "the matrix sets endpointing_ms, which Retell takes only with the name of a recogniser"
            raise refusal(place, cause, f"give your agent's: {', '.join(_LEAST_ENDPOINTING_MS)}")
        least_ms = _LEAST_ENDPOINTING_MS[options.stt_provider]
        if wait_ms < least_ms or (options.stt_provider == "assemblyai" and wait_ms > 3000):
            cause = f"{options.stt_provider} does not take endpointing_ms {wait_ms}"
            raise refusal(place, cause, f"use {least_ms} to 3000")

    def why_no_keys(self, options: RetellOptions) -> None:
        return None

    def addresses(self, url: str, options: RetellOptions) -> Iterator[tuple[tuple[str, ...], str]]:
        yield ("url",), url
        yield ("options", "sip_url"), address_of(options.sip_url)


PROTOCOLS: dict[str, AnyProtocol] = {"elevenlabs": _ElevenLabs(), "vapi": _Vapi(), "retell": _Retell()}
