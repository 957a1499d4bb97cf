"""Learns a route's profile from its control calls."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations, pairwise

from scenarios.language.base import Language
from scenarios.language.registry import language_of
from scenarios.language.words import words_of
from scenarios.record.recording import Recording, Said
from scenarios.script.model import GREETING_WAIT_MS, NO_REPLY_MS, Limits, Rules
from scenarios.timeline.door import behind_door, visit_of
from scenarios.timeline.endings import judge_endings
from scenarios.timeline.hearing import Hearing
from scenarios.timeline.likeness import sounds_the_same
from scenarios.timeline.overlaps import Overlap, OverlapResult, follow_overlap
from scenarios.timeline.profile import Profile
from scenarios.timeline.sounds import Span
from scenarios.timeline.stored import Ended, Part, Utterance
from scenarios.timeline.tolerances import (
    FADE_TAIL_MS,
    GAVE_WAY_MS,
    IN_FLIGHT_MS,
    LEAST_TAILS,
    LONGEST_IDLE_MS,
    REACTION_MS,
    SAME_LENGTH_MS,
    SAME_SOUND_MS,
    SAME_UTTERANCE_MS,
    SENTENCE_MS,
    SOONEST_IDLE_MS,
    UNDERRUN_MS,
)
from scenarios.timeline.utterances import Acquaintance, Sample, find_utterances
from scenarios.timeline.words import Recognise, Words


@dataclass(frozen=True)
class _Call:
    hearing: Hearing
    words: Words
    overlaps: Sequence[Overlap]
    utterances: Sequence[Utterance]

    def samples(self, part: Part) -> list[Sample]:
        return [(self.hearing, Span(u.start_ms, u.end_ms)) for u in self.utterances if u.part is part]

    def after(self, line: Said) -> tuple[list[Utterance], float]:
        """The fillers and replies up to the caller's next line, and when that came."""
        later_ms = (each.start_ms for each in self.hearing.lines if each.start_ms > line.start_ms)
        until_ms = next(later_ms, self.hearing.end_ms)
        said = [each for each in self.utterances if line.end_ms <= each.start_ms < until_ms]
        return [each for each in said if each.part in (Part.REPLY, Part.FILLER)], until_ms

    def is_undisturbed(self, utterance: Utterance) -> bool:
        """It was heard to its end, and the caller said nothing over it."""
        lines = self.hearing.lines
        is_over = self.hearing.end_ms - utterance.end_ms >= SAME_UTTERANCE_MS
        talked_over = any(
            each.start_ms < utterance.end_ms and utterance.start_ms < each.end_ms for each in lines
        )
        return is_over and not talked_over and utterance.ended is not Ended.CUT


def learn_profile(
    controls: Sequence[Recording],
    audible_dbfs: float | None,
    recognise: Recognise | None = None,
    language: str = "en",
) -> Profile:
    return meet(tuple(controls), audible_dbfs, recognise, language_of(language)).profile


@lru_cache(maxsize=16)
def meet(
    controls: tuple[Recording, ...],
    audible_dbfs: float | None,
    recognise: Recognise | None,
    language: Language,
) -> Acquaintance:
    if not (visits := [visit for each in controls if (visit := visit_of(each, language))]):
        return _meet(controls, audible_dbfs, recognise, language)
    known = _meet(behind_door(controls, language), audible_dbfs, recognise, language)
    # The words that let a caller in are no greeting, and differ with the way that it took.
    greets = any(visit.was_greeted for visit in visits)
    return replace(known, profile=replace(known.profile, greets=greets, greeting_ms=None))


def _meet(
    controls: Sequence[Recording], audible_dbfs: float | None, recognise: Recognise | None, language: Language
) -> Acquaintance:
    """The calls are read several times, each time with the profile learnt so far."""
    hearings = [Hearing(control, audible_dbfs) for control in controls]
    known = Acquaintance(_voice(hearings), hearings)
    for hearing in hearings if known.profile.trims else ():
        hearing.allow_for_trimming()
    words = [Words(hearing, recognise, language) for hearing in hearings]
    # An idle prompt is known first by the silence before it; only then can a reply be told from one.
    for learn in _idle_prompts, _answers, _idle_prompts, _stops:
        known = learn(known, [_hear(each, own, known) for each, own in zip(hearings, words, strict=True)])
    return known


def _hear(hearing: Hearing, words: Words, known: Acquaintance) -> _Call:
    endings = judge_endings(hearing, (), known.profile)
    cut_ins = (line for line in hearing.lines if line.intent == "cut-in")
    overlaps = [follow_overlap(hearing, endings, line, Rules(Limits())) for line in cut_ins]
    if known.profile.greeting_ms is not None and overlaps and overlaps[0].line is hearing.lines[0]:
        # Only the other calls show how much of a greeting was left.
        endings = judge_endings(
            hearing, [each for each in known.controls if each is not hearing], known.profile
        )
        overlaps[0] = follow_overlap(hearing, endings, overlaps[0].line, Rules(Limits()))
    return _Call(hearing, words, overlaps, find_utterances(hearing, endings, overlaps, known, words))


def _voice(hearings: Sequence[Hearing]) -> Profile:
    """How its speech ends when nothing disturbs it."""
    abrupt, tails_ms, trims, pauses_abruptly = [], [], False, False
    for hearing in hearings:
        since_ms = hearing.sounds[0].start_ms if hearing.sounds else 0.0
        for index, sound in enumerate(hearing.sounds):
            quiet_ms, length_ms = hearing.quiet_after_ms(index), sound.end_ms - since_ms
            if quiet_ms >= SAME_UTTERANCE_MS:
                since_ms = sound.end_ms + quiet_ms
            inputs = (line.start_ms <= sound.end_ms <= line.end_ms + REACTION_MS for line in hearing.lines)
            if any(inputs) or hearing.hole_after(index):
                continue
            if quiet_ms >= UNDERRUN_MS and length_ms >= SENTENCE_MS - IN_FLIGHT_MS:
                abrupt.append(sound.breaks_off and not (sound.ends_faintly or sound.rings_on))
                trims |= sound.breaks_off or (sound.tail_ms is not None and sound.tail_ms <= FADE_TAIL_MS)
            elif sound.breaks_off and not (sound.ends_faintly or sound.rings_on or hearing.background):
                ran_dry = any(abs(dry.start_ms - sound.end_ms) < SAME_SOUND_MS for dry in hearing.dry_spells)
                pauses_abruptly |= quiet_ms < UNDERRUN_MS and index + 1 < len(hearing.sounds) and not ran_dry
            if quiet_ms >= GAVE_WAY_MS and sound.tail_ms is not None and not sound.breaks_off:
                tails_ms.append(sound.tail_ms)
    levels = [level for hearing in hearings if (level := hearing.background_dbfs) is not None]
    # A background hides a soft end now and then.
    allowed = len(abrupt) // 3 if levels else 0
    return Profile(
        calls=len(hearings),
        background_dbfs=max(levels, default=None),
        tail_ms=min(tails_ms) if len(tails_ms) >= LEAST_TAILS else None,
        trims=trims,
        pauses_abruptly=pauses_abruptly,
        ends_softly=sum(abrupt) <= allowed if abrupt else None,
    )


def _idle_prompts(known: Acquaintance, calls: Sequence[_Call]) -> Acquaintance:
    samples, texts, silences_ms, lengths_ms = [], [], [], []
    for call in calls:
        hearing = call.hearing
        for before, each in zip([None, *call.utterances], call.utterances, strict=False):
            span, since_ms = Span(each.start_ms, each.end_ms), before.end_ms if before else 0
            from_ms = before.start_ms if before else -1
            spoke = any(from_ms < line.start_ms < each.start_ms for line in hearing.lines)
            is_unasked = not spoke and each.start_ms - since_ms >= SAME_UTTERANCE_MS
            # An agent that never greets may still prompt, on a timer that runs from the call's start.
            is_late = not before and each.start_ms >= SOONEST_IDLE_MS and each.length_ms <= LONGEST_IDLE_MS
            if not (each.part is Part.IDLE_PROMPT or (is_late and is_unasked)):
                continue
            lengths_ms.append(each.length_ms)
            if is_unasked:
                silences_ms.append(each.start_ms - since_ms)
            if before and _asks_again(call, each, before):
                continue  # That is also part of what it says to a caller who speaks.
            samples.append((hearing, span))
            if is_unasked:
                texts.append(call.words.of(span))
    is_fixed = len(texts) > 1 and bool(texts[0]) and all(words_of(t) == words_of(texts[0]) for t in texts)
    is_fixed = is_fixed or (
        len(samples) > 1 and all(sounds_the_same(*a, *b) for a, b in combinations(samples, 2))
    )
    profile = replace(
        known.profile,
        idle_after_ms=min(silences_ms, default=None),
        idle_by_ms=max(silences_ms, default=None),
        idle_ms=max(lengths_ms, default=None),
        idle_words=tuple(dict.fromkeys(filter(None, texts))),
        idle_varies=not is_fixed or len(samples) < len(lengths_ms),
    )
    greetings = [sample for call in calls for sample in call.samples(Part.GREETING)[:1]]
    later = [sample for call in calls for sample in call.samples(Part.GREETING)[1:]]
    return replace(known, profile=profile, idle_prompts=samples, greetings=greetings, greetings_later=later)


def _asks_again(call: _Call, prompt: Utterance, before: Utterance) -> bool:
    """Whether an idle prompt only says again what the agent had just said, or the end of it."""
    asked = [u for u in call.utterances if u.start_ms <= before.start_ms and u.part is not Part.IDLE_PROMPT]
    again, hearing = Span(prompt.start_ms, prompt.end_ms), call.hearing
    return any(
        sounds_the_same(hearing, again, hearing, Span(each.start_ms, each.end_ms), anywhere=True)
        for each in asked[-1:]
    )


def _answers(known: Acquaintance, calls: Sequence[_Call]) -> Acquaintance:
    took_ms, lengths_ms, pauses_ms, greetings_ms = [], [], [], []
    whole: list[Sample] = []
    question, unanswered, thinks_aloud, runs_dry = None, False, False, False
    for call in calls:
        hearing = call.hearing
        greeting = [each for each in call.utterances if each.part is Part.GREETING]
        if greeting and greeting[-1].ended is not Ended.CUT and not _was_cut_into(call, greeting[-1]):
            greetings_ms.append(greeting[-1].end_ms - greeting[0].start_ms)
            pauses_ms += _pauses_ms(hearing, greeting[0].start_ms, greeting[-1].end_ms)
        for line in (each for each in hearing.lines if each.intent in ("ask", "turn")):
            (said, until_ms), question = call.after(line), line.text
            is_idle = any(
                line.start_ms < u.start_ms < until_ms for u in call.utterances if u.part is Part.IDLE_PROMPT
            )
            is_silent = not said and until_ms - line.end_ms >= NO_REPLY_MS
            unanswered |= is_silent or (is_idle and all(each.may_be_idle for each in said))
            due_ms = said[0].start_ms if said else until_ms
            thinks_aloud |= any(line.end_ms <= other.start_ms < due_ms for other in hearing.other)
            if said and not said[0].may_be_idle:
                took_ms.append(said[0].start_ms - line.end_ms)
            answers = [each for each in said if each.part is Part.REPLY and not each.may_be_idle]
            longest = max(answers, key=lambda each: each.length_ms, default=None)
            # An answer that outlasted the caller's patience was at least that long.
            if longest and (call.is_undisturbed(longest) or longest.length_ms > NO_REPLY_MS):
                lengths_ms.append(longest.length_ms)
                whole.append((hearing, Span(longest.start_ms, longest.end_ms)))
                pauses_ms += _pauses_ms(hearing, longest.start_ms, longest.end_ms)
                runs_dry |= any(
                    longest.start_ms < dry.start_ms and dry.end_ms < longest.end_ms
                    for dry in hearing.dry_spells
                )
    fillers = [sample for call in calls for sample in call.samples(Part.FILLER)]
    profile = replace(
        known.profile,
        thinking_sounds=thinks_aloud,
        greets=_greets(calls),
        greeting_ms=min(greetings_ms, default=None),
        longest_pause_ms=min(max(pauses_ms, default=0.0), SOONEST_IDLE_MS),
        runs_dry=runs_dry if lengths_ms else None,
        answers=True if took_ms else False if unanswered else None,
        reply_ms=min(took_ms, default=None),
        question=question,
        answer_ms=min(lengths_ms, default=None),
        answer_is_fixed=len(whole) > 1
        and max(lengths_ms) - min(lengths_ms) <= SAME_LENGTH_MS
        and all(sounds_the_same(*a, *b) for a, b in pairwise(whole)),
        filler_ms=max((span.end_ms - span.start_ms for _, span in fillers), default=None),
    )
    return replace(known, profile=profile, fillers=fillers)


def _greets(calls: Sequence[_Call]) -> bool | None:
    if any(call.samples(Part.GREETING) for call in calls):
        return True
    return False if any(call.hearing.end_ms > GREETING_WAIT_MS for call in calls) else None


def _stops(known: Acquaintance, calls: Sequence[_Call]) -> Acquaintance:
    profile = known.profile
    for call in calls:
        for overlap in call.overlaps:
            line = overlap.line
            if line is call.hearing.lines[0] and overlap.result in (
                OverlapResult.CUT,
                OverlapResult.TALKED_ON,
            ):
                profile = replace(profile, greeting_stops=overlap.result is OverlapResult.CUT)
            elif overlap.result is OverlapResult.CUT:
                stop_ms = overlap.end_ms - line.start_ms
                profile = replace(profile, stops=True, stop_ms=stop_ms, stops_by=overlap.rule)
            elif overlap.result is OverlapResult.TALKED_ON:
                profile = replace(profile, stops=bool(profile.stops))
    return replace(known, profile=profile)


def _was_cut_into(call: _Call, utterance: Utterance) -> bool:
    cut_ins = (each for each in call.overlaps if utterance.start_ms <= each.line.start_ms <= utterance.end_ms)
    return any(each.result is not OverlapResult.TALKED_ON for each in cut_ins)


def _pauses_ms(hearing: Hearing, from_ms: float, to_ms: float) -> list[float]:
    inside = [sound for sound in hearing.sounds if from_ms <= sound.start_ms and sound.end_ms <= to_ms]
    return [after.start_ms - before.end_ms for before, after in pairwise(inside)]
