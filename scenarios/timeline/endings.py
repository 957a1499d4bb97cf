"""Why each of the agent's sounds ended: was it cut, did it pause, or was it complete?

Silence alone cannot tell these apart, so each answer names the rule that it rests on.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise

from scenarios.record.recording import Cleared, Said
from scenarios.record.trace import PromptEnded, PromptStarted
from scenarios.timeline import tolerances as allowed
from scenarios.timeline.hearing import Hearing
from scenarios.timeline.likeness import Place, Speech, Splice, find_place, splice, turns
from scenarios.timeline.profile import Profile
from scenarios.timeline.rules import Rule
from scenarios.timeline.sounds import Span, ratio
from scenarios.timeline.tolerances import (
    FRAGMENT_MS,
    GAVE_WAY_MS,
    IN_FLIGHT_MS,
    REACTION_MS,
    SAME_SOUND_MS,
    SAME_UTTERANCE_MS,
    UNDERRUN_MS,
)


class EndingKind(Enum):
    CUT = auto()
    PAUSED = auto()
    COMPLETE = auto()
    DUCKED = auto()
    STALLED = auto()
    FADED = auto()
    """It died away as speech does, and nothing says whether more was to come."""
    UNKNOWN = auto()


@dataclass(frozen=True)
class Ending:
    kind: EndingKind
    at_ms: float
    """For a cut, when the agent made it, which is after the last sound if it fell in a pause."""
    rule: Rule | None = None
    place: Place | None = None
    clear: Cleared | None = None
    hole: Span | None = None
    """Missing RTP that hides how it ended."""


def judge_endings(hearing: Hearing, controls: Sequence[Hearing] | None, profile: Profile) -> list[Ending]:
    """One ending per sound. During a call `controls` is None, and an abrupt edge counts as a cut."""
    judge = _Judge(hearing, profile, trusts_abrupt=controls is None or bool(profile.ends_softly))
    prompts = [line for line in hearing.lines if line.intent in ("ask", "turn")]
    # A background shifts the count of loud samples, by which two calls are laid side by side.
    whole = [each for each in controls or () if not (each.holes or each.background or hearing.background)]
    speech: Speech | None = Speech(hearing, 0, hearing.end_ms) if whole else None
    references, turn_ms = turns(whole, None), 0.0
    for index, sound in enumerate(hearing.sounds):
        while whole and prompts and prompts[0].end_ms <= sound.start_ms:
            prompt = prompts.pop(0)
            speech, references = Speech(hearing, prompt.end_ms, hearing.end_ms), turns(whole, prompt.text)
            turn_ms = prompt.end_ms
        if any(turn_ms < hole.end_ms and hole.start_ms < sound.end_ms for hole in hearing.holes):
            speech = None  # With some of it missing, it would seem to end short of the control calls.
        ending = judge.ending(index, find_place(speech, sound.end_ms, references) if speech else None)
        if ending.kind in (EndingKind.CUT, EndingKind.DUCKED):
            speech = None  # What follows has no counterpart in an undisturbed call.
        judge.endings.append(ending)
    return judge.endings


def utterance_start_ms(hearing: Hearing, endings: Sequence[Ending], index: int) -> float:
    while index and not ends_utterance(hearing, endings[index - 1], index - 1):
        index -= 1
    return hearing.sounds[index].start_ms


def ends_utterance(hearing: Hearing, ending: Ending, index: int) -> bool:
    if ending.kind in (EndingKind.STALLED, EndingKind.DUCKED):
        return False
    return (
        ending.kind in (EndingKind.CUT, EndingKind.COMPLETE)
        or hearing.quiet_after_ms(index) >= SAME_UTTERANCE_MS
    )


def find_ducks(hearing: Hearing) -> list[Span]:
    """Where the agent talked on under a line, but much more quietly, until its voice came back."""
    ducks = []
    for line in hearing.lines if hearing.usual else ():
        from_ms = line.start_ms + line.delay_ms + allowed.INTO_DUCK_MS
        before = hearing.peak(line.start_ms - allowed.BEFORE_DUCK_MS, line.start_ms, allowed.STRESS_MS)
        limit = before / ratio(allowed.DUCKED_DB)
        spans = (min(s.end_ms, line.end_ms) - max(s.start_ms, from_ms) for s in hearing.sounds)
        is_heard = sum(each for each in spans if each > 0) >= (line.end_ms - from_ms) / 4
        if line.end_ms - from_ms < allowed.LEAST_DUCK_MS or hearing.peak(from_ms, line.end_ms) > limit:
            continue
        later = (
            s for s in hearing.sounds if s.end_ms > line.end_ms and hearing.peak(s.start_ms, s.end_ms) > limit
        )
        back = next(later, None)
        # Under a background the lowered voice may not be made out, but it still adds to the level.
        is_hidden = bool(hearing.background) and hearing.rms(
            from_ms, line.end_ms
        ) > hearing.background * ratio(3)
        is_hidden = is_hidden and back is not None and back.start_ms < line.end_ms + UNDERRUN_MS
        if is_heard or is_hidden:
            is_soon = back is not None and back.start_ms < line.end_ms + REACTION_MS
            ducks.append(
                Span(line.start_ms, max(back.start_ms, line.end_ms) if back and is_soon else line.end_ms)
            )
    return ducks


class _Judge:
    def __init__(self, hearing: Hearing, profile: Profile, *, trusts_abrupt: bool) -> None:
        self.endings: list[Ending] = []
        self._hearing, self._profile, self._trusts_abrupt = hearing, profile, trusts_abrupt
        self._ducks = find_ducks(hearing)

    def ending(self, index: int, place: Place | None) -> Ending:
        """The surest evidence comes first."""
        hearing, sound = self._hearing, self._hearing.sounds[index]
        end_ms, quiet_ms = sound.end_ms, hearing.quiet_after_ms(index)
        clears = _clears_at(hearing, index)
        # An agent may cut itself at the same place in its control calls too.
        is_cleared = any(clear.dropped_audible and clear.at_ms - end_ms < SAME_SOUND_MS for clear in clears)
        if place and place.left_ms < allowed.NOTHING_LEFT_MS and not is_cleared:
            return Ending(EndingKind.COMPLETE, end_ms, Rule.ENDS_AS_CONTROLS, place)
        if hole := hearing.hole_after(index):
            return Ending(EndingKind.UNKNOWN, end_ms, hole=hole)
        if any(duck.start_ms <= end_ms <= duck.end_ms < hearing.sounds[-1].end_ms for duck in self._ducks):
            return Ending(EndingKind.DUCKED, end_ms, Rule.LOWERED)
        for clear in clears:
            if clear.dropped_audible or (sound.breaks_off and clear.at_ms - end_ms < SAME_SOUND_MS):
                return Ending(EndingKind.CUT, max(end_ms, clear.at_ms), Rule.CLEARED, place, clear)
        line = self._reacts_to(end_ms)
        # Where the control calls pause too, the edge is the sentence's own, and the next may only be slow.
        may_be_cut = not (place and place.quiet_ms) and quiet_ms >= GAVE_WAY_MS
        is_under = line is not None and end_ms < line.end_ms + IN_FLIGHT_MS
        if (
            is_under
            and may_be_cut
            and sound.breaks_off
            and self._trusts_abrupt
            and not _traced_pause(hearing, index)
        ):
            return Ending(EndingKind.CUT, end_ms, Rule.BROKE_OFF, place)
        if not clears and not line and self._stalls(index, place):
            return Ending(EndingKind.STALLED, end_ms, Rule.STALLED, place)
        if place and (ending := _by_controls(hearing, index, place, clears)):
            return ending
        if quiet_ms < SAME_SOUND_MS:
            return Ending(EndingKind.UNKNOWN, end_ms)  # The call ended first.
        if ending := _by_trace(hearing, index):
            return ending
        if rule := self._sign_of_cut(index, line, clears):
            # Silence that came too soon to be a reaction began as a pause, and the cut fell somewhere in it.
            was_pause = (
                rule is Rule.FAR_TOO_SHORT and line and end_ms < line.start_ms + line.delay_ms + SAME_SOUND_MS
            )
            return Ending(EndingKind.CUT, end_ms + SAME_SOUND_MS if was_pause else end_ms, rule)
        # A background hides a word's soft end, so there an abrupt edge alone raises no doubt.
        is_abrupt = sound.breaks_off and not hearing.background and (line or not sound.rings_on)
        is_odd = is_abrupt or (not line and self._is_fragment(index))
        return (
            Ending(EndingKind.UNKNOWN, end_ms) if is_odd else Ending(EndingKind.FADED, end_ms, Rule.DIED_AWAY)
        )

    def _reacts_to(self, end_ms: float) -> Said | None:
        """The line that a silence from here may be a reaction to."""
        lines = reversed(self._hearing.lines)
        return next((each for each in lines if each.start_ms <= end_ms <= each.end_ms + REACTION_MS), None)

    def _stalls(self, index: int, place: Place | None) -> bool:
        hearing = self._hearing
        sound, quiet_ms = hearing.sounds[index], hearing.quiet_after_ms(index)
        if index + 1 == len(hearing.sounds) or not allowed.STALL_MS <= quiet_ms < allowed.LONGEST_STALL_MS:
            return False
        following = hearing.sounds[index + 1]
        if place and (place.quiet_ms or place.goes_on):
            return not place.quiet_ms
        if not (sound.breaks_off and self._trusts_abrupt and hearing.onsets_swell):
            return False
        joint = splice(hearing, sound.end_ms, following.start_ms)
        # A stall in a consonant's closure is followed by a swell, as a new start is.
        if joint is not Splice.FRESH and self._stalls_by_habit(sound.end_ms, following.start_ms):
            return True
        # A stall is far commoner than a new start so soon, unless the speech plainly begins anew.
        is_new = joint is Splice.FRESH or hearing.has_lead_in(following.start_ms)
        return joint is Splice.SURE or not (is_new or hearing.background or hearing.swells(following))

    def _stalls_by_habit(self, from_ms: float, to_ms: float) -> bool:
        """Whether this silence is more likely a stall than a stop, by what the agent does elsewhere."""
        hearing = self._hearing
        if any(from_ms < line.start_ms < to_ms for line in hearing.lines):
            return False
        return self._profile.stops_by is Rule.CLEARED or any(
            before.breaks_off
            and after.start_ms - before.end_ms >= allowed.STALL_MS
            and not self._reacts_to(before.end_ms)
            and splice(hearing, before.end_ms, after.start_ms) is Splice.SURE
            for before, after in pairwise(hearing.sounds)
        )

    def _sign_of_cut(self, index: int, line: Said | None, clears: Sequence[Cleared]) -> Rule | None:
        """With no message to go by. The weaker a sign, the more must agree with it."""
        hearing, profile, sound = self._hearing, self._profile, self._hearing.sounds[index]
        quiet_ms, is_over = hearing.quiet_after_ms(index), hearing.quiet_after_ms(index) >= SAME_UTTERANCE_MS
        length_ms, usual_ms = self._length_ms(index), self._usual_length_ms(index)
        is_far_short = usual_ms is not None and length_ms <= usual_ms * allowed.FAR_SHORTER_SHARE
        if sound.breaks_off and quiet_ms >= UNDERRUN_MS and (line or not sound.rings_on):
            is_fragment = length_ms < FRAGMENT_MS and profile.ends_softly is not False
            # With no caller near, the edge is all that there is to go by, and some voices have such edges.
            is_telling = self._trusts_abrupt and (line or is_fragment or not profile.pauses_abruptly)
            if is_fragment if hearing.background else is_telling:
                return Rule.BROKE_OFF
            if self._trusts_abrupt and is_far_short and is_over:
                return Rule.BROKE_OFF
        if self._fades_out(index) and quiet_ms >= (GAVE_WAY_MS if line else UNDERRUN_MS):
            is_short = is_far_short or length_ms < FRAGMENT_MS
            # A consonant's closure is as silent as a fade-out, but far briefer.
            if line or (is_short and is_over):
                return Rule.FADED_OUT
        if not (line and is_over):
            return None
        # An agent that is known to stop in a way that shows has not stopped here.
        stops_plainly = profile.stops_by in (Rule.BROKE_OFF, Rule.FADED_OUT) and not hearing.background
        if (
            stops_plainly
            or (profile.stops_by is Rule.CLEARED and not clears)
            or was_sent_before(line, sound.end_ms)
        ):
            return None
        # Answers vary in length, so one short answer is no stop from an agent that was heard not to stop.
        if is_far_short and (profile.stops is not False or self._has_fixed_length(index)):
            return Rule.FAR_TOO_SHORT
        delay_ms = sound.end_ms - line.start_ms - line.delay_ms
        same_delay = profile.stop_ms is not None and abs(delay_ms - profile.stop_ms) <= allowed.SAME_DELAY_MS
        is_short = length_ms <= (profile.answer_ms or 0) - allowed.SHORTER_MS and not self._may_be_filler(
            index
        )
        return Rule.SAME_DELAY if same_delay and is_short else None

    def _has_fixed_length(self, index: int) -> bool:
        return self._drawn_by(index) is None or self._profile.answer_is_fixed

    def _fades_out(self, index: int) -> bool:
        tail_ms, natural_ms = self._hearing.sounds[index].tail_ms, self._profile.tail_ms
        has_tails = natural_ms is not None and natural_ms >= allowed.NATURAL_TAIL_MS
        return has_tails and tail_ms is not None and tail_ms <= allowed.FADE_TAIL_MS

    def _is_fragment(self, index: int) -> bool:
        """A fraction of the usual answer, and then nothing."""
        hearing, usual_ms = self._hearing, self._usual_length_ms(index)
        is_over = hearing.quiet_after_ms(index) >= SAME_UTTERANCE_MS
        return is_over and usual_ms is not None and self._length_ms(index) < min(FRAGMENT_MS, usual_ms / 4)

    def _length_ms(self, index: int) -> float:
        return self._hearing.sounds[index].end_ms - utterance_start_ms(self._hearing, self.endings, index)

    def _drawn_by(self, index: int) -> Said | None:
        start_ms = utterance_start_ms(self._hearing, self.endings, index)
        return next((line for line in reversed(self._hearing.lines) if line.start_ms <= start_ms), None)

    def _may_be_filler(self, index: int) -> bool:
        """It is the first thing said after the caller's line, by an agent that opens with fillers."""
        line, filler_ms = self._drawn_by(index), self._profile.filler_ms
        if line is None or filler_ms is None or self._length_ms(index) > filler_ms + UNDERRUN_MS:
            return False
        return not self._hearing.starting(line.end_ms, utterance_start_ms(self._hearing, self.endings, index))

    def _usual_length_ms(self, index: int) -> float | None:
        """That of the greeting, or of the answer to the same question, in the control calls."""
        line, profile = self._drawn_by(index), self._profile
        if line is None:
            is_first = (
                utterance_start_ms(self._hearing, self.endings, index) == self._hearing.sounds[0].start_ms
            )
            is_whole = profile.longest_pause_ms < SAME_UTTERANCE_MS
            return profile.greeting_ms if is_first and is_whole else None
        return profile.answer_ms if line.text == profile.question and not self._may_be_filler(index) else None


def was_sent_before(line: Said, end_ms: float) -> bool:
    """Whether audio up to then was in our buffer when the line began, so that its end is no reaction."""
    return end_ms <= line.start_ms + line.queued_ms


def _by_controls(hearing: Hearing, index: int, place: Place, clears: Sequence[Cleared]) -> Ending | None:
    end_ms = hearing.sounds[index].end_ms
    extra_quiet_ms = hearing.quiet_after_ms(index) - place.quiet_ms
    is_last = index + 1 == len(hearing.sounds)
    # A break in a quiet part of a word is not abrupt, so it counts only if it begins under the line.
    under_line = any(line.start_ms <= end_ms < line.end_ms + IN_FLIGHT_MS for line in hearing.lines)
    stopped = under_line and not place.quiet_ms and extra_quiet_ms >= GAVE_WAY_MS
    longest_ms = SAME_UTTERANCE_MS if place.goes_on else SAME_SOUND_MS
    if not is_last and not stopped and extra_quiet_ms < longest_ms:
        return Ending(EndingKind.PAUSED, end_ms, Rule.PAUSES_AS_CONTROLS, place)
    # One call with the same first sentence does not show that a second had to follow.
    died_away = (hearing.sounds[index].tail_ms or 0) >= allowed.NATURAL_TAIL_MS and not under_line
    if (place.quiet_ms or died_away) and place.witnesses < 2:
        return None
    if (
        extra_quiet_ms < UNDERRUN_MS
        and not (clears or stopped)
        and (is_last or _is_brief(hearing, index + 1))
    ):
        return None
    # Cut in a pause, it decided at some time before the pause would have ended.
    at_ms = max(end_ms, clears[0].at_ms) if clears else end_ms + place.quiet_ms
    return Ending(EndingKind.CUT, at_ms, Rule.SHORT_OF_CONTROLS, place)


def _next_bound(hearing: Hearing, index: int) -> list[PromptStarted | PromptEnded]:
    from_ms = hearing.sounds[index].end_ms - IN_FLIGHT_MS
    trace = hearing.recording.trace
    return [e for e in trace if isinstance(e, PromptStarted | PromptEnded) and e.time_ms >= from_ms]


def _traced_pause(hearing: Hearing, index: int) -> bool:
    """The trace says that the prompt played to its end, and that came after more speech."""
    ended, quiet_ms = next(iter(_next_bound(hearing, index)), None), hearing.quiet_after_ms(index)
    if not isinstance(ended, PromptEnded) or ended.interrupted is not False or quiet_ms >= SAME_UTTERANCE_MS:
        return False
    again_ms = hearing.sounds[index].end_ms + quiet_ms
    return index + 1 < len(hearing.sounds) and ended.time_ms > again_ms + IN_FLIGHT_MS


def _by_trace(hearing: Hearing, index: int) -> Ending | None:
    """An agent may report a cut that it never made, so its report counts only where the audio fits it."""
    sound, quiet_ms, later = hearing.sounds[index], hearing.quiet_after_ms(index), _next_bound(hearing, index)
    end_ms = sound.end_ms
    ended = later[0] if later and isinstance(later[0], PromptEnded) else None
    if ended and ended.interrupted is False:
        is_pause = _traced_pause(hearing, index) and not sound.breaks_off
        return Ending(EndingKind.PAUSED, end_ms, Rule.TRACED_PAUSE) if is_pause else None
    starts_anew = any(
        isinstance(event, PromptStarted) and end_ms < event.time_ms <= end_ms + quiet_ms for event in later
    )
    if quiet_ms < SAME_UTTERANCE_MS and not starts_anew:
        return None
    for event in hearing.recording.trace:
        says_cut = bool(ended and event is ended and ended.interrupted) or (
            sound.breaks_off and event.type == "barge_in"
        )
        if says_cut and -IN_FLIGHT_MS <= event.time_ms - end_ms <= min(quiet_ms, SAME_UTTERANCE_MS):
            return Ending(EndingKind.CUT, max(end_ms, event.time_ms), Rule.TRACED_CUT)
    return None


def _is_brief(hearing: Hearing, index: int) -> bool:
    """Too short to compare with the control calls."""
    return hearing.sounds[index].end_ms - hearing.sounds[index].start_ms < UNDERRUN_MS


def _clears_at(hearing: Hearing, index: int) -> list[Cleared]:
    sound = hearing.sounds[index]
    from_ms = max(sound.start_ms, sound.end_ms - IN_FLIGHT_MS)
    to_ms = sound.end_ms + hearing.quiet_after_ms(index)
    return [clear for clear in hearing.clears if from_ms <= clear.at_ms <= to_ms]
