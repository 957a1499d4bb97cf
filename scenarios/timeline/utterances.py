"""Groups the agent's sounds into utterances, and finds the part that each played in the conversation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from scenarios.language.matching import match
from scenarios.language.questions import asks_who_is_there, buys_time
from scenarios.language.words import holds, words_of
from scenarios.record.recording import Said
from scenarios.record.trace import PromptStarted, State, Transcript
from scenarios.timeline import tolerances as allowed
from scenarios.timeline.endings import Ending, EndingKind, ends_utterance, utterance_start_ms
from scenarios.timeline.hearing import Hearing
from scenarios.timeline.likeness import Splice, goes_back, has_outline, sounds_the_same, splice
from scenarios.timeline.overlaps import Overlap
from scenarios.timeline.profile import Profile
from scenarios.timeline.rules import Rule
from scenarios.timeline.sounds import Span, ratio
from scenarios.timeline.stored import Ended, Part, Utterance
from scenarios.timeline.tolerances import (
    IN_FLIGHT_MS,
    LONGEST_FILLER_MS,
    LONGEST_IDLE_MS,
    SAME_TIMER_MS,
    SAME_UTTERANCE_MS,
    SOONEST_IDLE_MS,
)
from scenarios.timeline.words import Words

_UNFINISHED = (Ended.CUT, Ended.UNKNOWN)

Sample = tuple[Hearing, Span]


@dataclass(frozen=True)
class Acquaintance:
    """A profile, with the control calls behind it and the speech in them that may come again."""

    profile: Profile = field(default_factory=Profile)
    controls: Sequence[Hearing] = ()
    greetings: Sequence[Sample] = ()
    greetings_later: Sequence[Sample] = ()
    """The parts of a greeting that follow a long pause."""
    idle_prompts: Sequence[Sample] = ()
    fillers: Sequence[Sample] = ()


def find_utterances(
    hearing: Hearing,
    endings: Sequence[Ending],
    overlaps: Sequence[Overlap],
    known: Acquaintance,
    words: Words,
) -> list[Utterance]:
    return _Listener(hearing, endings, known, words).utterances({overlap.end_ms for overlap in overlaps})


def resumption(hearing: Hearing, endings: Sequence[Ending], index: int) -> Splice:
    """Whether the sound after this one, which was cut, is the rest of the same utterance."""
    ending, (cut, following) = endings[index], hearing.sounds[index : index + 2]
    onward = Span(following.start_ms, min(hearing.sounds[-1].end_ms, following.start_ms + 3000))
    if ending.place and ending.place.goes_on and not ending.place.quiet_ms:
        return Splice.SURE
    if ending.clear and ending.clear.outline_db and has_outline(hearing, onward, ending.clear.outline_db):
        # After a cut between sentences, a new reply may begin with the next of them by chance.
        return (
            Splice.SURE
            if ending.at_ms - cut.end_ms < allowed.EDGE_MS or not hearing.swells(following)
            else Splice.LIKELY
        )
    if goes_back(hearing, Span(utterance_start_ms(hearing, endings, index), cut.end_ms), onward):
        return Splice.SURE
    trace = hearing.recording.trace
    # LiveKit drops what it had queued when it pauses, so the two edges do not fit.
    if any(
        isinstance(e, State) and e.resumes and cut.end_ms < e.time_ms < following.start_ms + IN_FLIGHT_MS
        for e in trace
    ):
        return Splice.SURE
    if any(
        isinstance(e, PromptStarted) and cut.end_ms < e.time_ms < following.start_ms + IN_FLIGHT_MS
        for e in trace
    ):
        told = [
            e.text
            for e in trace
            if isinstance(e, PromptStarted) and e.time_ms < following.start_ms + IN_FLIGHT_MS
        ]
        if len(told) > 1 and told[-1] and told[-2] and not holds(told[-2], told[-1]):
            return Splice.FRESH
    joint = splice(hearing, cut.end_ms, following.start_ms)
    if not hearing.usual or not hearing.onsets_swell:  # A real call is heard without its samples.
        joint = Splice.UNKNOWN
    elif joint is Splice.LIKELY and cut.breaks_off and following.starts_mid_word:
        return Splice.SURE
    elif cut.breaks_off and not cut.ends_faintly and hearing.has_lead_in(following.start_ms):
        return Splice.FRESH
    elif joint is Splice.LIKELY and hearing.swells(following):
        joint = Splice.UNKNOWN
    # What was cleared is gone, and a fade-out leaves no edge to compare, so then a new beginning is enough.
    fades = _always_fades(hearing, endings)
    is_new = ending.clear is not None or (
        fades and (hearing.swells(following) or hearing.has_lead_in(following.start_ms))
    )
    return Splice.FRESH if is_new and joint is Splice.UNKNOWN else joint


def _always_fades(hearing: Hearing, endings: Sequence[Ending]) -> bool:
    """Several cuts are all faint at their edge, though the voice was loud just before."""
    loud = hearing.usual / ratio(allowed.LOUD_UNDER_USUAL_DB)
    cuts_ms = [
        sound.end_ms for sound, end in zip(hearing.sounds, endings, strict=True) if end.kind is EndingKind.CUT
    ]
    if any(hearing.rms(at_ms - allowed.WINDOW_MS, at_ms) > loud for at_ms in cuts_ms):
        return False
    from_loud = sum(hearing.rms(at_ms - allowed.FADE_MS, at_ms) > loud for at_ms in cuts_ms)
    return from_loud > 0 and from_loud + len(cuts_ms) > 3


class _Listener:
    def __init__(
        self, hearing: Hearing, endings: Sequence[Ending], known: Acquaintance, words: Words
    ) -> None:
        self._hearing, self._endings, self._known, self._words = hearing, endings, known, words
        self._found: list[Utterance] = []

    def utterances(self, overlap_ends_ms: set[float]) -> list[Utterance]:
        for first, last in self._groups(overlap_ends_ms):
            for start, end, part in self._pieces(first, last):
                self._add(start, end, part)
        self._mark_lone_filler()
        return [replace(each, words=self._words.known(_span(each))) for each in self._found]

    def _groups(self, overlap_ends_ms: set[float]) -> Iterator[tuple[int, int]]:
        """The first and last sound of each stretch of speech."""
        hearing, first = self._hearing, 0
        turns_ms = [line.end_ms for line in hearing.lines if line.intent in ("ask", "turn", "resume")]
        for index, (sound, ending) in enumerate(zip(hearing.sounds, self._endings, strict=True)):
            again_ms = sound.end_ms + hearing.quiet_after_ms(index)
            in_flight = ending.kind is EndingKind.CUT and index + 1 < len(hearing.sounds)
            if in_flight and hearing.sounds[index + 1].end_ms <= ending.at_ms + IN_FLIGHT_MS:
                continue
            gave_floor = sound.end_ms in overlap_ends_ms or any(
                sound.end_ms <= ms <= again_ms for ms in turns_ms
            )
            if gave_floor or ends_utterance(hearing, ending, index) or index + 1 == len(hearing.sounds):
                yield first, index
                first = index + 1

    def _pieces(self, first: int, last: int) -> Iterator[tuple[int, int, tuple[Part, Rule] | None]]:
        """A repeat or an idle prompt can follow so closely that it passes for one more sentence."""
        sounds = self._hearing.sounds
        end_ms, start, part = sounds[last].end_ms, first, None
        for index in range(first + 1, last + 1):
            said, rest = (
                Span(sounds[start].start_ms, sounds[index - 1].end_ms),
                Span(sounds[index].start_ms, end_ms),
            )
            if rule := self._repeats(rest, said):
                found = Part.REPEAT, rule
            elif index == self._last_sentence(first, last) and (rule := self._is_idle_tail(rest, last)):
                found = Part.IDLE_PROMPT, rule
            else:
                continue
            yield start, index - 1, part
            start, part = index, found
        yield start, last, part

    def _last_sentence(self, first: int, last: int) -> int | None:
        paused = (
            n
            for n in range(last, first, -1)
            if self._hearing.quiet_after_ms(n - 1) >= allowed.SENTENCE_PAUSE_MS
        )
        return next(paused, None)

    def _is_idle_tail(self, tail: Span, last: int) -> Rule | None:
        if (
            self._endings[last].kind is EndingKind.CUT
            or self._hearing.quiet_after_ms(last) < SAME_UTTERANCE_MS
        ):
            return None
        is_short = tail.end_ms - tail.start_ms <= allowed.IDLE_TAIL_MS
        # An agent whose idle prompts vary may use a longer one as an ordinary sentence too.
        if (is_short or not self._known.profile.idle_varies) and self._is_like(
            tail, self._known.idle_prompts
        ):
            return Rule.KNOWN_IDLE
        if not is_short:
            return None
        # Where the trace gives the text, it also says whether a new prompt begins here.
        prompt = self._words.prompt_at(tail.start_ms + IN_FLIGHT_MS)
        text = (self._words.known(tail) or "") if prompt and prompt.text else self._words.of(tail)
        return Rule.IDLE_WORDS if asks_who_is_there(text, self._words.language) else None

    def _repeats(self, span: Span, said: Span) -> Rule | None:
        if min(span.end_ms - span.start_ms, said.end_ms - said.start_ms) < allowed.SHORTEST_REPEAT_MS:
            return None
        if sounds_the_same(self._hearing, span, self._hearing, said):
            return Rule.SAME_AUDIO
        again, before = (self._words.prompts_in(each)[:1] for each in (span, said))
        is_told_again = again and before and again[0].time_ms < span.start_ms + IN_FLIGHT_MS
        return Rule.SAME_TEXT if is_told_again and again[0].text and again[0].text == before[0].text else None

    def _add(self, first: int, last: int, part: tuple[Part, Rule] | None) -> None:
        sounds, found = self._hearing.sounds, self._found
        span, may_be_idle = Span(sounds[first].start_ms, sounds[last].end_ms), False
        if part is None and found and self._endings[first - 1].kind is EndingKind.CUT:
            is_rest = resumption(self._hearing, self._endings, first - 1) is Splice.SURE
            part = (Part.REST, Rule.SPLICED) if is_rest else None
        ended, rule = self._ended(first, last)
        if part is None:
            part, may_be_idle = self._part(span)
            may_be_idle = may_be_idle and ended is not Ended.CUT  # It stopped, so it hears.
            if part[1] is Rule.IDLE_TIMER and self._was_heard(span):
                part, may_be_idle = (Part.REPLY, Rule.AFTER_TURN), True  # Its model may only have been slow.
        if part[0] is Part.REST:
            found[-1] = replace(found[-1], ended=Ended.RESUMED)
        elif part[0] is Part.REPLY and self._leads_on(span):
            for back in range(1, len(self._since(self._line_before(span.start_ms))) + 1):
                found[-back] = replace(found[-back], part=Part.FILLER, part_rule=Rule.BEFORE_ANSWER)
        found.append(Utterance(span.start_ms, span.end_ms, *part, ended, rule, may_be_idle=may_be_idle))

    def _ended(self, first: int, last: int) -> tuple[Ended, Rule | None]:
        own = self._endings[first : last + 1]
        for kind, ended in (
            (EndingKind.CUT, Ended.CUT),
            (EndingKind.DUCKED, Ended.DUCKED),
            (EndingKind.STALLED, Ended.STALLED),
        ):
            if found := [ending for ending in own if ending.kind is kind]:
                return ended, found[0].rule
        ending, is_followed = own[-1], last + 1 < len(self._hearing.sounds)
        is_over = is_followed or self._hearing.quiet_after_ms(last) >= SAME_UTTERANCE_MS
        if ending.kind is EndingKind.COMPLETE or (
            ending.kind in (EndingKind.FADED, EndingKind.PAUSED) and is_over
        ):
            return Ended.COMPLETE, ending.rule
        return Ended.UNKNOWN, None

    def _part(self, span: Span) -> tuple[tuple[Part, Rule], bool]:
        """Also whether it may be an idle prompt after all."""
        found, line = self._found, self._line_before(span.start_ms)
        quiet_ms = span.start_ms - found[-1].end_ms if found else 0.0
        if not found and (line is None or self._is_like(span, self._known.greetings)):
            return (Part.GREETING, Rule.FIRST_SPEECH), False
        if line is None:
            is_idle = quiet_ms >= SOONEST_IDLE_MS or found[-1].part is Part.IDLE_PROMPT
            if is_idle or (
                quiet_ms >= SAME_UTTERANCE_MS
                and asks_who_is_there(self._short_words(span), self._words.language)
            ):
                return (Part.IDLE_PROMPT, Rule.UNPROMPTED), False
            return (Part.GREETING, Rule.FIRST_SPEECH), False
        if self._is_like(span, self._known.greetings_later):
            return (Part.GREETING, Rule.FIRST_SPEECH), False
        if self._is_like(span, self._known.idle_prompts):
            # Some agents say the same to a caller whom they did not understand.
            if self._is_timely(span, line) and not self._since(line) and not self._is_on_timer(span, line):
                return (Part.REPLY, Rule.AFTER_TURN), True
            return (Part.IDLE_PROMPT, Rule.KNOWN_IDLE), False
        if answered := self._since(line):
            if answered[-1].ended is not Ended.CUT and (rule := self._repeats(span, _span(answered[0]))):
                # After a silence it prompts again, or asks for more time.
                return (Part.REPEAT if quiet_ms < allowed.EARLY_IDLE_MS else Part.IDLE_PROMPT, rule), False
            is_short = span.end_ms - span.start_ms <= LONGEST_IDLE_MS
            if is_short and quiet_ms >= SOONEST_IDLE_MS and not self._leads_on(span):
                return (Part.IDLE_PROMPT, Rule.UNPROMPTED), False
        rule, may_be_idle = self._idle_rule(span, line)
        return ((Part.IDLE_PROMPT, rule) if rule else (Part.REPLY, Rule.AFTER_TURN)), may_be_idle

    def _idle_rule(self, span: Span, line: Said) -> tuple[Rule | None, bool]:
        """For speech whose audio is not known. Its words are recognised only if its timing is suspect."""
        profile, length_ms = self._known.profile, span.end_ms - span.start_ms
        took_ms, on_timer = span.start_ms - line.end_ms, self._is_on_timer(span, line)
        if is_short := length_ms <= max(LONGEST_IDLE_MS, 1.5 * (profile.idle_ms or 0)):
            is_over_line = line.start_ms + allowed.COLLISION_MS < span.start_ms < line.end_ms
            is_suspect = on_timer or is_over_line or took_ms > allowed.LATE_SPEECH_MS
            text = self._words.of(span) if is_suspect else self._words.known(span) or ""
            if text and any(words_of(text) == words_of(idle) for idle in profile.idle_words):
                return Rule.KNOWN_IDLE, False
            if asks_who_is_there(text, self._words.language):
                return Rule.IDLE_WORDS, False
            if self._is_unlike_idle_prompt(text):
                return None, False
        if not on_timer:
            return None, False
        is_untimely = is_short and length_ms <= profile.longest_idle_ms and not self._is_timely(span, line)
        if is_untimely or (profile.answers is False and profile.idle_varies):
            return Rule.IDLE_TIMER, False
        # Idle prompts that are written anew each time can have any length.
        return None, profile.idle_varies and not self._was_heard(span)

    def _was_heard(self, span: Span) -> bool:
        """Whether the trace has a transcript of the line before this speech."""
        line, trace = self._line_before(span.start_ms), self._hearing.recording.trace
        return line is not None and any(
            isinstance(e, Transcript) and line.start_ms < e.time_ms < span.start_ms for e in trace
        )

    def _is_unlike_idle_prompt(self, text: str) -> bool:
        """Of an agent whose first idle prompt always has the same words. Later ones may be more urgent."""
        profile, language = self._known.profile, self._words.language
        return (
            bool(text and profile.idle_words and not profile.idle_varies)
            and not any(match(idle, text, language).alike for idle in profile.idle_words)
            and not any(each.part is Part.IDLE_PROMPT for each in self._found)
        )

    def _is_timely(self, span: Span, line: Said) -> bool:
        """Whether it comes when this agent's replies do."""
        reply_ms = self._known.profile.reply_ms
        return reply_ms is not None and 0 < span.start_ms - line.end_ms <= 2 * reply_ms + SAME_UTTERANCE_MS

    def _is_on_timer(self, span: Span, line: Said) -> bool:
        """A timer runs from the agent's last speech, or from the caller's if the agent noticed it."""
        profile = self._known.profile
        if profile.idle_after_ms is None or profile.idle_by_ms is None:
            return False
        from_ms, to_ms = profile.idle_after_ms - SAME_TIMER_MS, profile.idle_by_ms + SAME_TIMER_MS
        # An agent that noticed the caller starts its timer only when it takes the turn to be over.
        after_line = from_ms <= span.start_ms - line.end_ms <= to_ms + allowed.REACTION_MS
        return (
            after_line or from_ms <= span.start_ms - (self._found[-1].end_ms if self._found else 0) <= to_ms
        )

    def _leads_on(self, span: Span) -> bool:
        """Whether all that has been said since the caller's line is short enough to be fillers."""
        said = self._since(self._line_before(span.start_ms))
        return (
            bool(said)
            and span.start_ms - said[-1].end_ms >= allowed.UNDERRUN_MS
            and all(each.length_ms < LONGEST_FILLER_MS for each in said)
            and all(each.part in (Part.REPLY, Part.FILLER) or _is_said_again(each) for each in said)
        )

    def _mark_lone_filler(self) -> None:
        """A filler with nothing behind it is known by its audio or its words."""
        for index, each in enumerate(self._found):
            if each.part is not Part.REPLY or each.length_ms > LONGEST_IDLE_MS or each.ended in _UNFINISHED:
                continue
            if self._is_like(_span(each), self._known.fillers) or buys_time(
                self._words.of(_span(each)), self._words.language
            ):
                self._found[index] = replace(each, part=Part.FILLER, part_rule=Rule.KNOWN_FILLER)

    def _short_words(self, span: Span) -> str:
        return self._words.of(span) if span.end_ms - span.start_ms <= allowed.IDLE_TAIL_MS else ""

    def _line_before(self, at_ms: float) -> Said | None:
        return next((line for line in reversed(self._hearing.lines) if line.start_ms < at_ms), None)

    def _since(self, line: Said | None) -> list[Utterance]:
        return [each for each in self._found if line and each.start_ms >= line.end_ms]

    def _is_like(self, span: Span, samples: Sequence[Sample]) -> bool:
        """What goes on for much longer has only begun in the same way."""
        length_ms = span.end_ms - span.start_ms
        return any(
            length_ms <= whole.end_ms - whole.start_ms + allowed.UNDERRUN_MS
            and sounds_the_same(self._hearing, span, other, whole)
            for other, whole in samples
        )


def _is_said_again(utterance: Utterance) -> bool:
    return utterance.part is Part.IDLE_PROMPT and utterance.part_rule in (Rule.SAME_AUDIO, Rule.SAME_TEXT)


def _span(utterance: Utterance) -> Span:
    return Span(utterance.start_ms, utterance.end_ms)
