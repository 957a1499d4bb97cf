"""What the checks on words ask of a trace, and of the timeline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TypeVar

from scenarios.checks.remedies import send
from scenarios.record.recording import Said
from scenarios.record.trace import CALLER_ROLES, Message, PromptStarted, Signal, TraceEvent, Transcript
from scenarios.script.steps import Step
from scenarios.timeline.hearing import Hearing
from scenarios.timeline.model import Timeline
from scenarios.timeline.overlaps import Interruption
from scenarios.timeline.replies import Reply
from scenarios.timeline.sounds import Span
from scenarios.timeline.stored import Part, Utterance
from scenarios.timeline.tolerances import CLOCK_MS, TRANSCRIBED_MS
from scenarios.verdict import FailureKind, Outcome

FOREVER = float("inf")

E = TypeVar("E", bound=TraceEvent)
Finding = tuple[Outcome, str, FailureKind | None]


@dataclass(frozen=True)
class Input:
    """All that the caller put in at one step."""

    step: Step
    lines: Sequence[Said]
    until_ms: float
    """When the caller next spoke or pressed a key, or the call ended."""
    overlap: Interruption | None
    reply: Reply

    @property
    def text(self) -> str:
        return " ".join(line.text for line in self.lines)

    @property
    def start_ms(self) -> float:
        return self.lines[0].start_ms

    @property
    def end_ms(self) -> float:
        return self.lines[-1].end_ms

    @property
    def delay_ms(self) -> float:
        return self.lines[0].delay_ms

    @property
    def is_key(self) -> bool:
        return self.lines[0].intent == "key"


def callers_own(hearing: Hearing) -> list[Said]:
    return [line for line in hearing.lines if line.intent not in ("sound", "bystander")]


def inputs(timeline: Timeline) -> Iterator[Input]:
    own = callers_own(timeline.hearing)
    for index, step in enumerate(timeline.script.steps):
        # Of a line that was broken off and begun again, the last try counts.
        lines = list(
            {line.part: line for line in own if line.step == index and line.intent != "ask"}.values()
        )
        if lines:
            later = (line.start_ms for line in own if line.start_ms > lines[-1].start_ms)
            overlap = next((each for each in timeline.overlaps if each.line == lines[-1]), None)
            yield Input(
                step, lines, next(later, timeline.hearing.end_ms), overlap, timeline.replies[lines[-1]]
            )


def events(timeline: Timeline, kind: type[E], from_ms: float = -FOREVER, to_ms: float = FOREVER) -> list[E]:
    return [e for e in timeline.trace if isinstance(e, kind) and from_ms <= e.time_ms < to_ms]


def signals(timeline: Timeline, name: str, from_ms: float = -FOREVER, to_ms: float = FOREVER) -> list[Signal]:
    return [signal for signal in events(timeline, Signal, from_ms, to_ms) if signal.type == name]


def sends(timeline: Timeline, kind: type[E]) -> bool:
    """Whether the agent reports such events, so that the lack of one means something."""
    traces = [timeline.trace, *(control.recording.trace for control in timeline.controls)]
    return bool(timeline.trace) and any(isinstance(event, kind) for trace in traces for event in trace)


def why_cut_short(timeline: Timeline) -> str | None:
    """A trace that told of the agent's prompts, and missed a whole turn at the end, may have missed more."""
    if not events(timeline, PromptStarted):
        return None
    last_ms, end_ms = timeline.trace[-1].time_ms, timeline.hearing.end_ms
    asked_ms = next((e.start_ms for e in callers_own(timeline.hearing) if e.start_ms > last_ms), FOREVER)
    for each in timeline.utterances:
        # The news of a prompt that the hang-up cut may be all that was lost.
        is_untold = last_ms + TRANSCRIBED_MS < each.start_ms and each.end_ms < end_ms - TRANSCRIBED_MS
        if is_untold or each.start_ms > asked_ms:
            return f"the trace ends before the last reply. {send(timeline, 'each event as it happens')}"
    return None


def transcripts_of(timeline: Timeline, given: Input) -> list[Transcript]:
    """Those made before the caller went on, and later ones that are stamped as these words."""
    last = given.until_ms >= timeline.hearing.end_ms
    return [
        each
        for each in events(timeline, Transcript, given.start_ms - CLOCK_MS)
        if last
        or each.time_ms < given.until_ms - CLOCK_MS
        or (each.start_ms is not None and given.start_ms - CLOCK_MS <= each.start_ms <= given.end_ms)
    ]


def was_given_whole(timeline: Timeline, given: Input) -> bool:
    """Whether a model that hears audio itself says that it got all of the line, whatever was transcribed."""
    extras = [signal.model_extra or {} for signal in signals(timeline, "speech_ended", given.start_ms)]
    edges = [(extra.get("audio_from_ms"), extra.get("audio_to_ms")) for extra in extras]
    spans = [(a, b) for a, b in edges if isinstance(a, int | float) and isinstance(b, int | float)]
    return all(
        any(from_ms - CLOCK_MS <= at_ms + given.delay_ms <= to_ms + CLOCK_MS for from_ms, to_ms in spans)
        for at_ms in (given.start_ms, given.end_ms)
    )


def is_callers(message: Message) -> bool:
    return message.role.casefold() in CALLER_ROLES


def is_agents(message: Message) -> bool:
    return message.role.casefold() in ("assistant", "agent", "bot", "model", "ai")


def replying_prompts(timeline: Timeline, from_ms: float, to_ms: float) -> list[PromptStarted]:
    """Those that began in this time, but for idle prompts."""
    idle = (span_of(each) for each in timeline.utterances if each.part is Part.IDLE_PROMPT)
    unprompted = [prompt for span in idle for prompt in timeline.words.prompts_in(span)]
    return [each for each in events(timeline, PromptStarted, from_ms, to_ms) if each not in unprompted]


def span_of(*utterances: Utterance) -> Span:
    return Span(utterances[0].start_ms, utterances[-1].end_ms)


def words_in(timeline: Timeline, utterances: Sequence[Utterance], *, verify: bool = False) -> str:
    """Without any other speech that came between them. Raises RecognitionError."""
    runs = (run for is_in, run in groupby(timeline.utterances, utterances.__contains__) if is_in)
    return " ".join(filter(None, (timeline.words.said(span_of(*run), verify=verify) for run in runs)))


def unknown(reason: str) -> Finding:
    return Outcome.INCONCLUSIVE, reason, None
