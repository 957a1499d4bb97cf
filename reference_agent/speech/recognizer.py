"""The speechrecog resource. Its grammars are lists of phrases: the items of an SRGS document."""

from dataclasses import dataclass
from xml.etree.ElementTree import Element, ParseError, SubElement, tostring

from defusedxml import ElementTree

from reference_agent.audio import FRAME_MS, Bands, Samples
from reference_agent.ears import Ears, Heard
from reference_agent.hearing.recogniser import words_of
from reference_agent.resources import Resources
from reference_agent.settings import CallSettings, Fault
from reference_agent.speech.wire import Request

_MAX_GRAMMARS, _MAX_PHRASES = 16, 200
# The decoder's best guess passes through words that were never said.
_HOTWORD_STABLE_MS, _HOTWORD_OVER_MS = 160, 100
_FORGET_AFTER_MS = 400


@dataclass(frozen=True)
class _Grammar:
    is_dtmf: bool
    phrases: tuple[str, ...]
    """Of every item, those inside others too: the caller may pause between them."""


@dataclass
class _Recognition:
    request: Request
    phrases: list[str]
    keys: list[str]
    hotword: bool
    endpointing_ms: int
    no_input_ms: int
    timed_from_ms: int | None
    has_input: bool = False
    passed_over: bool = False
    partial: str = ""


class Recognizer:
    def __init__(self, resources: Resources, settings: CallSettings) -> None:
        self.settings = settings
        self._resources = resources
        self._grammars: dict[str, _Grammar] = {}
        self._ears: Ears | None = None
        self._open: _Recognition | None = None
        self._now_ms = self._voice_ms = self._forgot_ms = 0

    def handle(self, request: Request) -> None:
        current = self._open
        match request.method:
            case "DEFINE-GRAMMAR" | "RECOGNIZE" if current:
                request.respond(402)
            case "DEFINE-GRAMMAR":
                if self._define(request):
                    request.respond(headers={"Completion-Cause": "000 success"})
            case "RECOGNIZE":
                self._recognize(request)
            case "START-INPUT-TIMERS" if current:
                current.timed_from_ms = self._now_ms
                request.respond()
            case "START-INPUT-TIMERS":
                request.respond(402)
            case "STOP":
                self._open = None
                request.respond(
                    headers={"Active-Request-Id-List": str(current.request.id)} if current else {}
                )
            case _:
                request.respond(401)

    def hear(self, frame: Samples, playing: Bands, sent: Samples | None) -> None:
        self._now_ms += FRAME_MS
        if not (ears := self._ears):
            return
        heard = ears.hear(frame, playing=playing, over_prompt=sent is not None, sent=sent)
        if heard.voiced:
            self._voice_ms = self._now_ms
        if not (current := self._open):
            return
        silence_ms = self._now_ms - self._voice_ms
        current.partial = heard.partial or current.partial
        if current.has_input:
            if silence_ms >= current.endpointing_ms and not self._has(Fault.NEVER_REPLIES):
                self._end_turn(current, ears.finish())
        elif heard.committed and (not current.hotword or self._has(Fault.HOTWORD_STOPS_ON_SPEECH)):
            self._start_input(current, "speech")
        elif hotword := self._hotword(current, heard, silence_ms):
            self._complete(current, "000 success", hotword)
        elif silence_ms >= _FORGET_AFTER_MS and self._forgot_ms < self._voice_ms and not heard.decoding:
            self._forget(current, ears)
        elif (
            current.timed_from_ms is not None and self._now_ms - current.timed_from_ms >= current.no_input_ms
        ):
            self._complete(current, "002 no-input-timeout")
        current.passed_over |= heard.committed

    def key_pressed(self, key: str) -> None:
        if not (current := self._open) or not current.keys:
            return
        if not current.hotword:
            self._start_input(current, "dtmf")
        if key in current.keys:
            self._complete(current, "000 success", key, "dtmf")
        elif not current.hotword:
            self._complete(current, "001 no-match")

    def close(self) -> None:
        if self._ears:
            self._ears.close()
        self._ears = self._open = None

    def _has(self, fault: Fault) -> bool:
        return fault in self.settings.faults

    def _define(self, request: Request) -> str | None:
        """The grammar's URI, or None if the request has been refused."""
        try:
            root = ElementTree.fromstring(request.body)
        except (ParseError, ValueError, LookupError):
            root = Element("none")
        texts = [text for item in root.iterfind(".//{*}item") if (text := " ".join(item.itertext()).strip())]
        if not 0 < len(texts) <= _MAX_PHRASES or len(self._grammars) >= _MAX_GRAMMARS:
            request.respond(407, headers={"Completion-Cause": "005 grammar-compilation-failure"})
            return None
        if not (is_dtmf := root.get("mode") == "dtmf"):
            phrases = (words for words in map(words_of, texts) if words)
            texts = [" ".join(words) for words in phrases if all(map(self._resources.decoders.knows, words))]
        uri = f"session:{request.header('Content-ID').strip('<>')}"
        if self._grammars.get(uri) != (grammar := _Grammar(is_dtmf, tuple(texts))):
            self._grammars[uri] = grammar
            self.close()
        return uri

    def _recognize(self, request: Request) -> None:
        if not request.header("Cancel-If-Queue"):
            return request.respond(406)
        try:
            endpointing_ms = int(request.header("Speech-Complete-Timeout", str(self.settings.endpointing_ms)))
            no_input_ms = int(request.header("No-Input-Timeout", "5000"))
        except ValueError:
            return request.respond(404)
        if request.header("Content-Type") == "text/uri-list":
            uris = request.body.decode(errors="replace").split()
        elif uri := self._define(request):
            uris = [uri]
        else:
            return None
        if not uris or not self._grammars.keys() >= set(uris):
            return request.respond(407, headers={"Completion-Cause": "004 grammar-load-failure"})
        active = [self._grammars[uri] for uri in uris]
        self._open = current = _Recognition(
            request,
            phrases=[text for each in active if not each.is_dtmf for text in each.phrases],
            keys=[text for each in active if each.is_dtmf for text in each.phrases],
            hotword=request.header("Recognition-Mode") == "hotword"
            and not self._has(Fault.IGNORES_BARGEINTYPE),
            endpointing_ms=self.settings.endpointing_ms
            if self._has(Fault.IGNORES_ENDPOINTING)
            else endpointing_ms,
            no_input_ms=no_input_ms,
            timed_from_ms=None if request.header("Start-Input-Timers") == "false" else self._now_ms,
        )
        # The same ears serve every grammar, so that what they have learnt of the line is kept.
        known = [text for each in self._grammars.values() if not each.is_dtmf for text in each.phrases]
        self._ears = self._ears or Ears(
            self._resources, self.settings.model_copy(update={"hotwords": ()}), known
        )
        self._ears.reset()
        self._ears.expect(current.phrases if current.hotword else ())
        return request.respond(state="IN-PROGRESS")

    def _hotword(self, current: _Recognition, heard: Heard, silence_ms: int) -> str | None:
        if not current.hotword or self._has(Fault.IGNORES_MATCH) or heard.stable_ms < _HOTWORD_STABLE_MS:
            return None
        found = next((each for each in current.phrases if f" {each} " in f" {heard.partial} "), None)
        return found if silence_ms >= _HOTWORD_OVER_MS else None

    def _forget(self, current: _Recognition, ears: Ears) -> None:
        """Sound that did not count is dropped, with no event."""
        self._forgot_ms, current.partial = self._now_ms, ""
        ears.reset()
        if current.passed_over and self._has(Fault.RAISES_NO_MATCH):
            self._complete(current, "001 no-match")

    def _start_input(self, current: _Recognition, kind: str) -> None:
        if not current.has_input:
            current.has_input = True
            headers = {"Input-Type": kind, "Proxy-Sync-Id": f"{current.request.id}-{self._now_ms}"}
            current.request.event("START-OF-INPUT", "IN-PROGRESS", headers)

    def _end_turn(self, current: _Recognition, final: str | None) -> None:
        words = (current.partial if final is None else final).split()[self._has(Fault.DROPS_FIRST_WORD) :]
        text = " ".join(words)
        cause = "000 success" if text in current.phrases else "013 partial-match" if text else "001 no-match"
        self._complete(current, cause, text)

    def _complete(self, current: _Recognition, cause: str, text: str = "", mode: str = "speech") -> None:
        self._open = None
        headers, body = {"Completion-Cause": cause}, b""
        if text:
            result = Element("result", xmlns="urn:ietf:params:xml:ns:mrcpv2")
            interpretation = SubElement(result, "interpretation")
            SubElement(interpretation, "instance").text = text
            SubElement(interpretation, "input", mode=mode).text = text
            headers["Content-Type"], body = "application/nlsml+xml", tostring(result)
        current.request.event("RECOGNITION-COMPLETE", "COMPLETE", headers, body)
