"""From a turn of the agent's to the caller's move: its words, the answer that fits, or the model's line."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Self

from orchestrator.errors import InputError, Problem
from orchestrator.plan.placeholders import takes_trace
from orchestrator.spec import CallSpec
from orchestrator.store.db.database import OUTAGES, Database
from orchestrator.store.evidence import traces
from personas.model import unspeakable
from scenarios.language.words import RecognitionError, quoted
from scenarios.record.recording import Recording
from scenarios.record.trace import TraceEvent
from scenarios.script.door import Move
from scenarios.timeline.hearing import Hearing
from scenarios.timeline.sounds import Sounds, Span
from scenarios.timeline.words import Recognise, Words
from workers.dialogue.recogniser import LiveRecogniser
from workers.engine.door import LEAD_MS, Overheard, Understood
from workers.realtime.messages import Interpret, Interpreted
from workers.realtime.process import CallProcessDied
from workers.render.stems import Studio
from workers.secrets import redact, secrets_sent_on

# Most of them wait, for the recogniser or for a model.
_THREADS = 32

log = logging.getLogger(__name__)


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

    if told := _told(overheard, overheard.told) or _told(overheard, posted):
        move = move_for(told)
        # A trace may give only a reply's first sentence, and the question is often in its last.
        if overheard.stage == "outside" and move.kind != "answer" and not told.endswith("?"):
            with suppress(RecognitionError):
                heard = move_for(_recognised(overheard, 0, recognise))
                move = heard if heard.kind in ("answer", "enter") or heard.question else move
    else:
        move = move_for(f"{overheard.known} {_recognised(overheard, overheard.new_from_ms, recognise)}")
    if move.kind != "model" or move.answers or not (model := visitor.door.model):
        return Understood(move)
    from workers.dialogue.model import FIELD, next_line  # Loads an HTTP client.

    answer = next_line(model, move.heard, overheard.past, "en")
    if answer.say and (why := unspeakable(spec.persona, answer.say)):
        cause = f"the persona cannot say its line {quoted(answer.say)}: {why.cause}"
        raise InputError(Problem(FIELD, cause, "ask for plain words in its brief"))
    speech = studio.speak_once(spec, answer.say) if answer.say else None
    return Understood(replace(move, answers=(answer,)), speech)


def _told(overheard: Overheard, trace: tuple[TraceEvent, ...]) -> str:
    """Nothing, unless the trace has text enough for all of the turn."""
    if not (trace and overheard.sounds):
        return ""
    zero_ms, samples = overheard.start_ms, overheard.samples
    trace = tuple(each.model_copy(update={"at_ms": each.time_ms - zero_ms}) for each in trace)
    sounds = tuple(Span(each.start_ms - zero_ms, each.end_ms - zero_ms) for each in overheard.sounds)
    hearing = Hearing(Recording(overheard.rate_hz, samples, samples, (), trace=trace), None, Sounds(sounds))
    try:
        return Words(hearing, None).said(Span(sounds[0].start_ms, sounds[-1].end_ms))
    except RecognitionError:
        return ""


def _recognised(overheard: Overheard, from_ms: float, recognise: Recognise) -> str:
    if not (sounds := [each for each in overheard.sounds if each.end_ms > from_ms]):
        return ""
    edges_ms = max(from_ms, sounds[0].start_ms - LEAD_MS), sounds[-1].end_ms + LEAD_MS
    start, end = (max(0, round((ms - overheard.start_ms) * overheard.rate_hz / 1000)) for ms in edges_ms)
    return recognise(overheard.samples[start:end], overheard.rate_hz)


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
            recognise = partial(self.recogniser.recognise, language="en")
            result = understand(request.overheard, spec, self._studio, recognise, self._posted(request, spec))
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
