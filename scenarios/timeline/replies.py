"""Links each of the caller's lines, once, to what answered it."""

from collections.abc import Sequence
from dataclasses import dataclass

from scenarios.record.recording import Said
from scenarios.script.expected import Prompt
from scenarios.script.model import Rules, Script
from scenarios.timeline.overlaps import Interruption, OverlapResult
from scenarios.timeline.stored import Part, Utterance
from scenarios.timeline.tolerances import HEARD_END_MS

_ANSWERING = (Part.REPLY, Part.FILLER, Part.REPEAT)


@dataclass(frozen=True)
class Reply:
    """All that the agent said from a line until the caller's next."""

    line: Said
    from_ms: float
    """The end of the line, or of the utterance that it was said over."""
    until_ms: float
    owed: bool
    utterances: tuple[Utterance, ...]
    """The answer, with any filler before it."""
    instead: tuple[Utterance, ...]
    """Speech that is no answer: an idle prompt, a late greeting, the rest of what was cut."""
    talked_through: bool
    """The agent was speaking as the line ended, so no reply can be timed."""

    @property
    def start_ms(self) -> float | None:
        return self.utterances[0].start_ms if self.utterances else None

    @property
    def end_ms(self) -> float | None:
        return self.utterances[-1].end_ms if self.utterances else None

    @property
    def took_ms(self) -> float | None:
        """From the caller's last sound to the first speech, which may be a filler."""
        is_timed = self.utterances and not self.talked_through
        return self.utterances[0].start_ms - self.line.end_ms if is_timed else None


def link_replies(
    lines: Sequence[Said],
    utterances: Sequence[Utterance],
    overlaps: Sequence[Interruption],
    script: Script,
    rules: Rules,
    end_ms: float,
) -> dict[Said, Reply]:
    def is_aside(line: Said) -> bool:
        """A key or a cough while the agent thinks starts no new turn."""
        return line.intent in ("key", "sound") and script.steps[line.step].do == "resume"

    by_line, replies = {overlap.line: overlap for overlap in overlaps}, {}
    for index, line in enumerate(lines):
        overlap, later = by_line.get(line), lines[index + 1 :]
        until_ms = next((each.start_ms for each in later if not is_aside(each)), end_ms)
        from_ms = overlap.end_ms if overlap else line.start_ms if is_aside(line) else line.end_ms
        begun = [each for each in utterances if min(from_ms, line.start_ms) <= each.start_ms < until_ms]
        over = [
            each
            for each in utterances
            if each.part is not Part.IDLE_PROMPT
            and each.start_ms <= line.end_ms
            and line.start_ms < each.end_ms
        ]
        # An aside may rightly hold the reply up, and `fresh-reply` judges that.
        is_held_up = bool(later) and is_aside(later[0])
        replies[line] = Reply(
            line,
            max(from_ms, line.end_ms),
            until_ms,
            owed=not is_held_up and _is_owed(line, overlap, over, rules),
            utterances=tuple(each for each in begun if each.part in _ANSWERING and each.start_ms >= from_ms),
            instead=tuple(each for each in begun if each.part not in _ANSWERING),
            talked_through=any(each.end_ms > max(from_ms, line.end_ms) for each in over)
            or any(each.start_ms >= from_ms for each in over),
        )
    return replies


def _is_owed(line: Said, overlap: Interruption | None, over: Sequence[Utterance], rules: Rules) -> bool:
    fell_silent = all(each.end_ms <= line.end_ms - HEARD_END_MS for each in over)
    if overlap is None:
        # Under hotword, or with barge-in off, words spoken over the agent are rightly lost.
        is_turn = line.intent in ("ask", "turn", "resume") and line.ends_turn
        return is_turn and (not over or (rules.speech_stops and fell_silent))
    if line.intent != "cut-in" or not overlap.expected.taken:
        return False
    if overlap.result is OverlapResult.CUT:
        return not any(each.start_ms >= overlap.end_ms for each in over)
    is_due = overlap.expected.prompt is Prompt.STOPS and rules.speech_stops
    return is_due and fell_silent and not overlap.hole and not line.was_suppressed
