"""From a turn of the agent's to the caller's move: its words, the answer that fits, or the model's line."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Protocol, Self

from orchestrator.errors import InputError, Problem
from orchestrator.plan.placeholders import takes_trace
from orchestrator.spec import CallSpec
from orchestrator.store.db.database import OUTAGES, Database
from orchestrator.store.evidence import traces
from personas.model import unspeakable
from scenarios.language.base import Language
from scenarios.language.words import RecognitionError, quoted
from scenarios.record.recording import Recording, Samples
from scenarios.record.trace import TraceEvent
from scenarios.script.door import Move
from scenarios.timeline.hearing import Hearing
from scenarios.timeline.sounds import Sounds, Span
from scenarios.timeline.words import Words
from workers.dialogue.recogniser import LiveRecogniser
from workers.engine.door import LEAD_MS, Overheard, Understood
from workers.realtime.messages import Interpret, Interpreted
from workers.realtime.process import CallProcessDied
from workers.render.stems import Studio
from workers.secrets import redact, secrets_sent_on

# Most of them wait, for the recogniser or for a model.
_THREADS = 32

log = logging.getLogger(__name__)


class Recognise(Protocol):
    def __call__(self, samples: Samples, rate_hz: int, language: str, *, careful: bool) -> str: ...


def understand(
    overheard: Overheard,
    spec: CallSpec,
    studio: Studio,
    recognise: Recognise,
    posted: tuple[TraceEvent, ...] = (),
) -> Understood:
    """Raises RecognitionError, or InputError for the model or the voice."""
    visitor, secrets = spec.script.visitor, secrets_sent_on(spec.route)

    def move_for(words: str) -> Move:
        return visitor.move(redact(" ".join(words.split()), secrets), overheard.past, overheard.stage)

    def recognised(from_ms: float = 0, *, careful: bool = False) -> str:
        samples = _speech(overheard, from_ms)
        return (
            recognise(samples, overheard.rate_hz, visitor.language.code, careful=careful)
            if len(samples)
            else ""
        )

    told = _told(overheard, overheard.told, visitor.language) or _told(overheard, posted, visitor.language)
    move = move_for(told or f"{overheard.known} {recognised(overheard.new_from_ms)}")
    if overheard.stage == "outside" and move.kind != "answer":
        # A trace may give only a reply's first sentence, and the question is often in its last.
        if told and not told.endswith("?") and move.kind != "enter":
            with suppress(RecognitionError):
                heard = move_for(recognised())
                move = heard if heard.kind in ("answer", "enter") or heard.question else move
        elif not told and move.kind == "give-up":
            move = move_for(recognised(careful=True))
    if move.kind != "model" or move.answers or not (model := visitor.door.model):
        return Understood(move)
    from workers.dialogue.model import FIELD, next_line  # Loads an HTTP client.

    answer = next_line(model, move.heard, overheard.past, visitor.language.code)
    if answer.say and (why := unspeakable(spec.persona, answer.say)):
        cause = f"the persona cannot say its line {quoted(answer.say)}: {why.cause}"
        raise InputError(Problem(FIELD, cause, "ask for plain words in its brief"))
    speech = studio.speak_once(spec, answer.say) if answer.say else None
    return Understood(replace(move, answers=(answer,)), speech)


def _told(overheard: Overheard, trace: tuple[TraceEvent, ...], language: Language) -> str:
    """Nothing, unless the trace has text enough for all of the turn."""
    if not (trace and overheard.sounds):
        return ""
    zero_ms, samples = overheard.start_ms, overheard.samples
    trace = tuple(each.model_copy(update={"at_ms": each.time_ms - zero_ms}) for each in trace)
    sounds = tuple(Span(each.start_ms - zero_ms, each.end_ms - zero_ms) for each in overheard.sounds)
    hearing = Hearing(Recording(overheard.rate_hz, samples, samples, (), trace=trace), None, Sounds(sounds))
    try:
        return Words(hearing, None, language).said(Span(sounds[0].start_ms, sounds[-1].end_ms))
    except RecognitionError:
        return ""


def _speech(overheard: Overheard, from_ms: float) -> Samples:
    if not (sounds := [each for each in overheard.sounds if each.end_ms > from_ms]):
        return overheard.samples[:0]
    edges_ms = max(from_ms, sounds[0].start_ms - LEAD_MS), sounds[-1].end_ms + LEAD_MS
    start, end = (max(0, round((ms - overheard.start_ms) * overheard.rate_hz / 1000)) for ms in edges_ms)
    return overheard.samples[start:end]


class Interpreter:
    """Serves the calls of one call process, on threads of its own."""

    def __init__(self, studio: Studio, recogniser: LiveRecogniser, db: Database | None) -> None:
        """`db` is where traces are posted."""
        self.recogniser = recogniser
        self._studio, self._db = studio, db
        self._threads = ThreadPoolExecutor(_THREADS, "interpreter")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self.recogniser.close()

    def prepare(self, spec: CallSpec) -> None:
        """Before the call is dialled."""
        if spec.script.door:
            self.recogniser.warm_up()

    def take(self, request: Interpret, spec: CallSpec, send: Callable[[Interpreted], None]) -> None:
        self._threads.submit(self._serve, request, spec, send)

    def _serve(self, request: Interpret, spec: CallSpec, send: Callable[[Interpreted], None]) -> None:
        result: Understood | str
        try:
            result = understand(
                request.overheard, spec, self._studio, self.recogniser.recognise, self._posted(request, spec)
            )
        except (InputError, RecognitionError) as error:
            result = str(error)
        except Exception as error:
            log.exception("following attempt %s broke", request.id)
            # The error's text may quote a secret.
            result = f"talkover broke while following the agent's words: {type(error).__name__}"
        with suppress(CallProcessDied):
            send(Interpreted(request.id, result))

    def _posted(self, request: Interpret, spec: CallSpec) -> tuple[TraceEvent, ...]:
        if self._db is None or not takes_trace(spec.route):
            return ()
        with suppress(*OUTAGES):
            if not request.overheard.past:
                traces.note_stream_start(self._db, request.id, request.start_s)
            with self._db.read() as connection:
                return traces.read_trace(connection, request.id).events
        return ()
