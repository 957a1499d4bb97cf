"""Did words that the agent should take reach it whole, and as one turn?"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np

from scenarios.checks.registry import check
from scenarios.checks.remedies import SUPPRESSED, send
from scenarios.checks.traced.dropped import is_buffered_key, judge_dropped
from scenarios.checks.traced.reading import (
    Finding,
    Input,
    events,
    inputs,
    is_agents,
    is_callers,
    replying_prompts,
    sends,
    signals,
    transcripts_of,
    unknown,
    was_given_whole,
)
from scenarios.language.matching import Match, Words, match, places
from scenarios.language.words import RecognitionError, quoted
from scenarios.record.trace import History, Transcript
from scenarios.script.expected import Prompt
from scenarios.script.model import KEY_REPLY_MS
from scenarios.script.steps import CutIn, Listen, Resume
from scenarios.timeline.endings import EndingKind
from scenarios.timeline.model import Timeline
from scenarios.timeline.sounds import window_rms
from scenarios.timeline.tolerances import (
    CLEAN_DB,
    CLOCK_MS,
    IN_FLIGHT_MS,
    LOST_ONE_IN,
    LOST_WORDS,
    MOSTLY_RIGHT_SHARE,
    STAMP_MS,
    TRANSCRIBED_MS,
    UNDERRUN_MS,
    WINDOW_MS,
)
from scenarios.verdict import FailureKind, Outcome, Verdict

# Which part of a line is missing from its transcript.


def what_is_lost(found: Match, *, finished: bool) -> str | None:
    """A word with another in its place is misheard, not lost."""
    said, written = found.said, found.written
    (first, written_first), (last, written_last) = found.pairs[0], found.pairs[-1]
    if not written_first and not found.language.vocabulary.slight.issuperset(said[:first]):
        return "the start"
    if not finished:
        return None
    if written_last == len(written) - 1 and len(said) - last > 2 and len(written) < len(said):
        return "the end"
    if len(_digits(said)) > 2 and _missing_digits(found) > 0:
        return "digits"
    return "part" if len(said) - len(written) >= max(LOST_WORDS, len(said) / LOST_ONE_IN) else None


def is_garbled(found: Match) -> bool:
    """Whether several words are wrong, so that a missing digit may be one more mistake."""
    right = {at for _, at in found.pairs}
    return (
        sum(
            at not in right and word not in found.language.vocabulary.slight
            for at, word in enumerate(found.written)
        )
        > 1
    )


def _digits(words: Words) -> list[str]:
    return [word for word in words if word.isdigit()]


def _missing_digits(found: Match) -> int:
    """How many have nothing in their place. A word that stands elsewhere in the line makes up for none."""
    edges = [(-1, -1), *found.pairs, (len(found.said), len(found.written))]
    missing = len(_digits(found.said)) - len(_digits(found.written))
    for (said_from, written_from), (said_to, written_to) in pairwise(edges):
        said, written = found.said[said_from + 1 : said_to], found.written[written_from + 1 : written_to]
        spare = len(written) - len(_digits(written)) - (len(said) - len(_digits(said)))
        missing -= min(len(_digits(said)), max(0, spare))
        # Two digits that were run together into some other word were misheard.
        missing -= bool(written) and len(_digits(said)) == len(said) == len(written) + 1
    return missing


def misheard_digits(found: Match) -> str:
    said = _digits(found.said)
    return ", which is whole but has other digits" if said and said != _digits(found.written) else ""


@check(
    "heard",
    "Input that the agent should take reaches it whole, as one turn, and other input has no effect.",
    (FailureKind.WORDS_LOST, FailureKind.TURN_SPLIT, FailureKind.INPUT_LEAKED, FailureKind.RAISED_NO_MATCH),
    needs="trace",
    reads_words=True,
)
def check_heard(timeline: Timeline) -> Iterator[Verdict]:
    for given in inputs(timeline):
        step = given.step
        if is_buffered_key(timeline, given):
            yield judge_dropped(timeline, given)
        elif not isinstance(step, Listen) and (step.expect.heard or _asked_of_all(timeline)):
            taken = given.overlap.expected.taken if given.overlap else True
            if taken:
                outcome, reason, kind = judge_taken(timeline, given)
                # A stale reply or a missed stop that loses the words comes first, and so is the one reported.
                start_ms = given.end_ms if isinstance(step, Resume) else given.lines[-1].start_ms
                yield Verdict("heard", outcome, reason, start_ms, given.end_ms, None, kind)
            elif taken is False:
                yield judge_dropped(timeline, given)


def _asked_of_all(timeline: Timeline) -> bool:
    named = any(not isinstance(step, Listen) and step.expect.heard for step in timeline.script.steps)
    return timeline.script.asks_for("heard") and not named


def judge_taken(timeline: Timeline, given: Input) -> Finding:
    not_understood = signals(timeline, "no_match", given.start_ms, given.until_ms)
    if not sends(timeline, Transcript) and not not_understood:
        return unknown(f"nothing shows what the agent heard. {send(timeline, 'transcript events')}")
    if not given.overlap and timeline.hearing.audible_between(given.start_ms, given.end_ms):
        return unknown("the agent spoke during the caller's turn, so it may rightly have dropped words")
    transcripts = [each for each in transcripts_of(timeline, given) if each.text.strip()]
    finals = [each for each in transcripts if each.final]
    if given.is_key and not any(given.text in each.text for each in finals):
        return _judge_missing_key(timeline, given)
    if not_understood and not finals:
        return _judge_unlike(timeline, given, "")
    pieces = [*finals, *(each for each in transcripts[-1:] if not each.final)]
    written = " ".join(piece.text for piece in pieces)
    found = match(given.text, written, timeline.language)
    if timeline.rules.bargeintype == "hotword" and given.overlap:
        found = next(
            (
                match(h, written, timeline.language)
                for h in timeline.script.hotwords
                if places(written, h, timeline.language)
            ),
            found,
        )
    if not transcripts_of(timeline, given):
        if _became_a_turn(timeline, given):
            return Outcome.PASS, f"the agent's history holds {quoted(given.text)}", None
        return _lost(timeline, given, f"all of {quoted(given.text)}: its trace has no transcript of it")
    if not found.alike:
        return _judge_unlike(timeline, given, written)
    if lost := what_is_lost(found, finished=pieces[-1].final):
        if lost == "digits" and is_garbled(found):
            return _judge_unlike(timeline, given, written)
        return _lost(timeline, given, f"{lost} of {quoted(given.text)}: it heard {quoted(written)}")
    return (
        _judge_turn(timeline, given, finals, written)
        or _judge_stamp(timeline, given, pieces[0])
        or (Outcome.PASS, f"the agent heard {quoted(written)}{misheard_digits(found)}", None)
    )


def _became_a_turn(timeline: Timeline, given: Input) -> bool:
    """An agent that reports only finals may still have acted on a partial."""

    def count(histories: Sequence[History]) -> int:
        messages = histories[-1].messages if histories else ()
        return sum(
            is_callers(each) and match(given.text, each.text, timeline.language).found == 1
            for each in messages
        )

    before = events(timeline, History, to_ms=given.start_ms)
    return count(events(timeline, History, given.start_ms, given.until_ms)) > count(before)


def _lost(timeline: Timeline, given: Input, what: str) -> Finding:
    if any(line.was_suppressed for line in given.lines):
        return unknown(SUPPRESSED)
    if was_given_whole(timeline, given):
        cause = "the model was given all of the line's audio, and its transcript is a separate recogniser's"
        return unknown(f"{cause}. Fix: listen to the call")
    if given.until_ms - given.end_ms < TRANSCRIBED_MS:
        return unknown("the call moved on before the agent had time to transcribe the line")
    last_ms = timeline.trace[-1].time_ms
    # If the agent spoke again and did not trace it, the transcript may have been lost with the rest.
    broke_off = last_ms < given.end_ms + TRANSCRIBED_MS and timeline.hearing.starting(
        last_ms + TRANSCRIBED_MS
    )
    if last_ms < given.start_ms - CLOCK_MS or (broke_off and not _has_final(timeline, given)):
        return unknown(
            f"the trace ends before the line's transcript. {send(timeline, 'each event as it happens')}"
        )
    return Outcome.FAIL, f"the agent lost {what}", FailureKind.WORDS_LOST


def _has_final(timeline: Timeline, given: Input) -> bool:
    return any(each.final for each in transcripts_of(timeline, given))


def _judge_missing_key(timeline: Timeline, given: Input) -> Finding:
    # Many agents handle keys apart from speech, and a reply shows that this one was noticed.
    waited = given.until_ms - given.reply.from_ms >= KEY_REPLY_MS - IN_FLIGHT_MS
    may_run_on = given.overlap and given.overlap.expected.prompt is Prompt.PLAYS_ON
    if not waited or may_run_on or given.reply.utterances:
        return unknown(f"the trace does not show the key. {send(timeline, 'each key as a final transcript')}")
    return _lost(timeline, given, f"the key {given.text}")


def _judge_unlike(timeline: Timeline, given: Input, written: str) -> Finding:
    heard = f"{quoted(given.text)} as {quoted(written) if written else 'no words'}"
    is_telling = timeline.script.asks_for("audio-path") and not was_given_whole(timeline, given)
    if is_telling and not _heard_any(timeline) and _is_clean(timeline, given):
        fix = "Fix: check the rate and encoding at which the agent reads the caller's audio"
        return Outcome.FAIL, f"the agent heard a clean {heard}. {fix}", FailureKind.WORDS_LOST
    return unknown(f"the agent misheard {heard}, so lost words cannot be told. Fix: try another line")


def _heard_any(timeline: Timeline) -> bool:
    """A recogniser may miss one sentence, but a broken path spoils them all."""
    return any(
        each.final and match(given.text, each.text, timeline.language).found >= MOSTLY_RIGHT_SHARE
        for given in inputs(timeline)
        for each in transcripts_of(timeline, given)
    )


def _judge_turn(
    timeline: Timeline, given: Input, finals: Sequence[Transcript], written: str
) -> Finding | None:
    """Recognisers finalise one turn in several pieces, so only what the agent did with them counts."""
    pieces = [final for final in finals if match(given.text, final.text, timeline.language).alike]
    if len(pieces) > 1 and replying_prompts(timeline, pieces[0].time_ms, pieces[-1].time_ms):
        return _split(given, "it began a reply in between")
    histories = events(timeline, History, given.end_ms)
    if len(pieces) > 1 and match(given.text, pieces[-1].text, timeline.language).found < 1:
        if histories:
            messages = histories[-1].messages
            turns = [
                [n for n, m in enumerate(messages) if is_callers(m) and m.text == p.text] for p in pieces
            ]
            between = messages[turns[0][-1] : turns[-1][-1]] if all(turns) else ()
            if any(map(is_agents, between)) or (between and _straddles(given)):
                return _split(given, "its history holds them apart")
        elif _straddles(given):
            return unknown(
                f"the line was transcribed in pieces. {send(timeline, 'a history event after each turn')}"
            )
    reply_ms = given.reply.start_ms
    if given.is_key or reply_ms is None or not any(history.time_ms > reply_ms for history in histories):
        return None
    turns_kept = [m.text for history in histories for m in history.messages if is_callers(m)]
    if turns_kept and not any(match(written, text, timeline.language).alike for text in set(turns_kept)):
        return _lost(timeline, given, f"{quoted(given.text)}: it was transcribed, but is not in its history")
    return None


def _split(given: Input, how: str) -> Finding:
    return (
        Outcome.FAIL,
        f"the agent took {quoted(given.text)} as several turns: {how}",
        FailureKind.TURN_SPLIT,
    )


def _straddles(given: Input) -> bool:
    """Whether the line was meant to run over the prompt's end, and did."""
    step, overlap = given.step, given.overlap
    aimed = isinstance(step, CutIn) and step.at is not None and step.at.before_end_ms is not None
    return aimed and overlap is not None and overlap.end_ms < given.end_ms


def _judge_stamp(timeline: Timeline, given: Input, first: Transcript) -> Finding | None:
    if not given.overlap or not _straddles(given):
        return None
    if _missed_the_end(timeline, given):
        return unknown("the prompt had more to say, so the line did not run over its end. Fix: add repeats")
    if given.overlap.end_ms <= given.start_ms:
        return unknown("the caller began in silence, not over the prompt's end. Fix: add repeats")
    latest_ms = max(given.overlap.end_ms, given.start_ms + STAMP_MS) + given.delay_ms
    if first.start_ms is None:
        if signals(timeline, "speech_started", given.start_ms - CLOCK_MS, latest_ms):
            return None
        if timeline.route.own_platform:  # One RECOGNIZE was open all through the line.
            return Outcome.PASS, "the line ran over the prompt's end, and came whole", None
        return unknown(
            f"nothing shows when the agent began to listen. {send(timeline, 'start_ms in each transcript')}"
        )
    if first.start_ms > latest_ms:
        late_ms = first.start_ms - given.start_ms - given.delay_ms
        reason = (
            f"the agent lost the first {late_ms:.0f} ms of the line: it is stamped after the prompt's end"
        )
        return Outcome.FAIL, reason, FailureKind.WORDS_LOST
    return None


def _missed_the_end(timeline: Timeline, given: Input) -> bool:
    """Whether the control calls show that the line cut the prompt well before its cue."""
    cue = given.overlap.step.at if given.overlap else None
    aimed_ms = (cue.before_end_ms if cue else None) or 0
    return any(
        ending.place.left_ms > aimed_ms + UNDERRUN_MS
        for ending in timeline.endings
        if ending.kind is EndingKind.CUT and ending.place and given.start_ms <= ending.at_ms < given.end_ms
    )


def _is_clean(timeline: Timeline, given: Input) -> bool:
    """Whether what we sent stood well over its noise, and our own recogniser could read it."""
    recording, per_ms = timeline.hearing.recording, timeline.hearing.per_ms
    start, end = (round((at_ms + given.delay_ms) * per_ms) for at_ms in (given.start_ms, given.end_ms))
    line = recording.caller[start:end]
    if len(line) < WINDOW_MS * per_ms:
        return False
    noise = np.percentile(window_rms(recording.caller, WINDOW_MS * per_ms), 25)
    if window_rms(line, len(line))[0] <= noise * 10 ** (CLEAN_DB / 20):
        return False
    with suppress(RecognitionError):
        if timeline.recognise:
            return match(given.text, timeline.recognise(line, recording.rate_hz), timeline.language).alike
    return True
