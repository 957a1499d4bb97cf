"""What RTP and MRCPv2 add to a verdict: lost packets, and which part of a speech server is at fault."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from scenarios.checks.registry import check
from scenarios.record.recording import Recording, Said, Signalled
from scenarios.script.expected import Prompt
from scenarios.timeline.endings import EndingKind
from scenarios.timeline.model import Timeline
from scenarios.timeline.overlaps import Interruption, OverlapResult
from scenarios.timeline.sounds import Span
from scenarios.timeline.tolerances import SAME_UTTERANCE_MS, SIGNAL_DUE_MS, UNDERRUN_MS
from scenarios.verdict import FailureKind, Outcome, Verdict

# What a verdict over RTP should add, since nothing confirms that a packet came or that a prompt was cut.

_AS_IF_DEAF = (FailureKind.DID_NOT_STOP, FailureKind.NO_REPLY)
_SILENCES = (FailureKind.NO_REPLY, FailureKind.NEVER_SPOKE)
_SIGNS_OF_HEARING = ("speech_started", "speech_ended", "barge_in", "no_match", "transcript")


def with_doubts_of_rtp(verdict: Verdict, timeline: Timeline) -> Verdict:
    if not timeline.route.rtp:
        return verdict
    may_be_hidden = verdict.outcome is Outcome.INCONCLUSIVE or verdict.failure_kind in _SILENCES
    if may_be_hidden and (hole := _hole_behind(verdict, timeline)):
        reason = (
            f"the agent's RTP was late or lost for {hole.end_ms - hole.start_ms:.0f} ms, "
            "which hides what it did. Fix: add repeats, and check the agent's load and the network"
        )
        doubtful = verdict.doubtful or verdict.outcome is Outcome.FAIL
        return replace(
            verdict, outcome=Outcome.INCONCLUSIVE, reason=reason, failure_kind=None, doubtful=doubtful
        )
    if verdict.failure_kind is FailureKind.DID_NOT_STOP and (silence := _possible_stop(verdict, timeline)):
        return replace(verdict, reason=f"{verdict.reason}; {silence}")
    if verdict.failure_kind in _AS_IF_DEAF and not _ever_reacted(timeline):
        doubt = "it reacted to nothing in this call, so this may be one-way audio"
        check = "check the address in its SDP, and any firewall or NAT on the way to it"
        return replace(verdict, reason=f"{verdict.reason}; {doubt}: {check}")
    return verdict


def _hole_behind(verdict: Verdict, timeline: Timeline) -> Span | None:
    if verdict.failure_kind in _SILENCES:
        hidden = (
            (min(h.end_ms, verdict.end_ms) - max(h.start_ms, verdict.start_ms), h)
            for h in timeline.hearing.holes
        )
        return next((hole for length_ms, hole in hidden if length_ms >= UNDERRUN_MS), None)
    if verdict.check == "completes":
        return next((ending.hole for ending in timeline.endings if ending.hole), None)
    unclear = (
        each for each in timeline.overlaps if each.result is OverlapResult.UNCLEAR and verdict.check == "stop"
    )
    return next((each.hole for each in unclear if each.line.start_ms == verdict.start_ms), None)


def _possible_stop(verdict: Verdict, timeline: Timeline) -> str | None:
    hearing = timeline.hearing
    for index, ending in enumerate(timeline.endings):
        after_ms, quiet_ms = ending.at_ms - verdict.start_ms, hearing.quiet_after_ms(index)
        in_time = 0 < after_ms <= timeline.rules.limits.stop_ms
        if (
            in_time
            and ending.kind in (EndingKind.FADED, EndingKind.UNKNOWN)
            and quiet_ms >= UNDERRUN_MS
            and not ending.hole
        ):
            silence = f"it was silent for {quiet_ms:.0f} ms from {after_ms:.0f} ms"
            return f"{silence}, and only its trace can tell a pause from a stop that more speech followed"
    return None


def _ever_reacted(timeline: Timeline) -> bool:
    """It cut a prompt, began one after the caller had spoken, or says that it heard something."""
    hearing = timeline.hearing
    first_ms = min((line.start_ms for line in hearing.lines), default=0.0)
    return (
        any(event.type in _SIGNS_OF_HEARING for event in timeline.trace)
        or any(ending.kind is EndingKind.CUT for ending in timeline.endings)
        or any(
            sound.start_ms > first_ms
            and (not index or hearing.quiet_after_ms(index - 1) >= SAME_UTTERANCE_MS)
            for index, sound in enumerate(hearing.sounds)
        )
    )


# Reads an MRCPv2 call's protocol trace, to say which part of the speech server failed.
#
# On such a call the dialogue is our own platform's, which earns the server neither credit nor blame.

_PLATFORMS_OWN = frozenset(("recovers", "speakable", "over-asking", "stop-signalling", "reply-thinking"))
_MISSED_STOP = (FailureKind.STOPPED_LATE, FailureKind.DID_NOT_STOP)
_UNANSWERED = (FailureKind.WORDS_LOST, FailureKind.NO_REPLY)
# Success, no match and partial match, each also at the time limit.
_TURN_CAUSES = ("000", "001", "008", "013", "014", "015")
_FOREVER = float("inf")


@dataclass(frozen=True)
class _BargeIn:
    at_ms: float
    queued: frozenset[str]
    """The SPEAKs behind the one that was playing."""
    spared_queue: bool
    """By its own account, the server killed the one that was playing and went on to those behind."""
    next_prompt_ms: float


class _Signals:
    def __init__(self, recording: Recording) -> None:
        self._all = [event for event in recording.events if isinstance(event, Signalled)]

    def ours(self, name: str, from_ms: float = 0, to_ms: float = _FOREVER) -> list[Signalled]:
        return [e for e in self._all if (e.by, e.name) == ("caller", name) and from_ms <= e.at_ms <= to_ms]

    def theirs(self, name: str, from_ms: float = 0, to_ms: float = _FOREVER) -> list[Signalled]:
        return [e for e in self._all if (e.by, e.name) == ("agent", name) and from_ms <= e.at_ms <= to_ms]

    def results(self, from_ms: float, to_ms: float = _FOREVER) -> list[Signalled]:
        ends = self.theirs("RECOGNITION-COMPLETE", from_ms, to_ms)
        return [end for end in ends if _cause(end) in _TURN_CAUSES]

    def last_prompts(self, at_ms: float) -> list[str]:
        """The ids of the SPEAKs that were sent together last, less those that had played by then."""
        sent = self.ours("SPEAK", to_ms=at_ms)
        played = {_id(end) for end in self.theirs("SPEAK-COMPLETE", to_ms=at_ms) if _cause(end) != "001"}
        return [_id(each) for each in sent if each.at_ms == sent[-1].at_ms and _id(each) not in played]

    def barge_in(self, overlap: Interruption, to_ms: float) -> _BargeIn | None:
        if not (sent := self.ours("BARGE-IN-OCCURRED", overlap.line.start_ms, to_ms)):
            return None
        at_ms = sent[0].at_ms
        playing, *queued = self.last_prompts(at_ms) or [""]
        ends = self.theirs("SPEAK-COMPLETE", overlap.line.start_ms)
        killed = {_id(end) for end in ends if _cause(end) == "001"}
        for answer in self.theirs("200 COMPLETE", at_ms):
            if _id(answer) == _id(sent[0]):
                killed |= set(answer.fields.get("active-request-id-list", "").replace(",", " ").split())
        went_on = {
            _id(each) for each in (*self.theirs("SPEECH-MARKER", at_ms), *ends) if _cause(each) != "001"
        }
        spared = playing in killed and any(id_ in went_on or id_ not in killed for id_ in queued)
        next_ms = next((each.at_ms for each in self.ours("SPEAK", at_ms) if each.at_ms > at_ms), _FOREVER)
        return _BargeIn(at_ms, frozenset(queued), spared, next_ms)


def attribute_to_server(verdicts: Sequence[Verdict], timeline: Timeline) -> tuple[Verdict, ...]:
    """Keeps what the speech server is to blame for, and adds the doubts that RTP leaves."""
    signals = _Signals(timeline.hearing.recording)
    if timeline.route.own_platform:
        kept = (_attribute(each, signals, timeline) for each in verdicts if each.check not in _PLATFORMS_OWN)
        verdicts = tuple(filter(None, kept))
    return tuple(with_doubts_of_rtp(verdict, timeline) for verdict in verdicts)


def _attribute(verdict: Verdict, signals: _Signals, timeline: Timeline) -> Verdict | None:
    lines = [line for line in timeline.hearing.lines if line.start_ms <= verdict.start_ms]
    if not lines:
        return verdict
    line = lines[-1]
    overlap = next((each for each in timeline.overlaps if each.line == line), None)
    if verdict.failure_kind in _UNANSWERED and (excuse := _our_doing(verdict, line, signals)):
        return _unjudged(verdict, excuse)
    if verdict.check == "replies":
        return _without_our_pause(verdict, line, signals, timeline.rules.limits.reply_ms)
    if overlap is None:
        return verdict
    if verdict.check == "stop" and overlap.expected.prompt is Prompt.STOPS:
        return _stop(verdict, overlap, signals, timeline)
    if verdict.check == "heard" and overlap.prompt and overlap.prompt.bargein is False:
        return _unjudged(verdict, "it is our platform that drops such input. Fix: test with bargein true")
    if verdict.check == "stays-stopped" and verdict.outcome is Outcome.FAIL:
        if not signals.ours("SPEAK", line.start_ms, verdict.start_ms):
            return None if signals.barge_in(overlap, verdict.start_ms) else verdict
        reason = "the recogniser ended the turn while the caller was speaking, so the reply came over it"
        return replace(verdict, reason=reason, failure_kind=FailureKind.TALKED_OVER_AGAIN)
    return verdict


def _stop(verdict: Verdict, overlap: Interruption, signals: _Signals, timeline: Timeline) -> Verdict:
    line, hotword = overlap.line, timeline.rules.bargeintype == "hotword"
    if (
        verdict.outcome is Outcome.PASS
        and overlap.step.queued
        and len(signals.last_prompts(line.start_ms)) < 2
    ):
        return _unjudged(verdict, "no prompt was queued behind the one that was cut. Fix: add repeats")
    if verdict.failure_kind not in _MISSED_STOP:
        return verdict
    event, anchor = (
        ("the hotword's result", "it was said") if hotword else ("START-OF-INPUT", "the caller began")
    )
    next_ms = next(
        (each.start_ms for each in timeline.hearing.lines if each.start_ms > line.start_ms), _FOREVER
    )
    barge_in = signals.barge_in(overlap, overlap.end_ms)
    found = (
        signals.results(line.start_ms, next_ms) if hotword else signals.theirs(event, line.start_ms, next_ms)
    )
    if not barge_in and not found:
        return replace(verdict, reason=f"{event} never came: {verdict.reason}")
    told_ms = barge_in.at_ms if barge_in else found[0].at_ms
    if not barge_in and told_ms < overlap.end_ms:
        account = f"the synthesizer had reported its prompt complete before {event}"
        return replace(verdict, reason=f"{account}: {verdict.reason}")
    detected_ms, outlived_ms = told_ms - overlap.anchor_ms, max(0.0, overlap.end_ms - told_ms)
    detection = f"{event} came {max(0.0, detected_ms):.0f} ms after {anchor}"
    flush = f"audio outlived BARGE-IN-OCCURRED by {outlived_ms:.0f} ms"
    if overlap.result is OverlapResult.TALKED_ON:
        flush += " or more"
    if detected_ms - line.delay_ms >= outlived_ms:
        kind, account = FailureKind.DETECTED_LATE, f"{detection}, and {flush}" if barge_in else detection
    elif barge_in and barge_in.spared_queue:
        kind, account = (
            FailureKind.QUEUE_SURVIVED,
            "BARGE-IN-OCCURRED killed one prompt, and the queue played on",
        )
    else:
        kind, account = FailureKind.PLAYED_AFTER_BARGE_IN, f"{flush}; {detection}"
    reason = f"{account} (the limit for the whole stop is {timeline.rules.limits.stop_ms:g} ms)"
    return replace(verdict, reason=reason, failure_kind=kind)


@check(
    "stays-killed",
    "On MRCPv2, nothing plays between a stop and our next `SPEAK`.",
    (FailureKind.PLAYED_AFTER_BARGE_IN, FailureKind.QUEUE_SURVIVED),
    unit="When a sound came back, in ms",
)
def check_stays_killed(timeline: Timeline) -> Iterator[Verdict]:
    """Between a stop and our next SPEAK, any sound is one that should have died."""
    hearing, signals = timeline.hearing, _Signals(timeline.hearing.recording)
    for overlap in timeline.overlaps if timeline.route.own_platform else ():
        stopped = overlap.result is OverlapResult.CUT and overlap.expected.prompt is Prompt.STOPS
        if not stopped or not (
            barge_in := signals.barge_in(overlap, max(overlap.end_ms, overlap.line.end_ms))
        ):
            continue
        if again := hearing.starting(max(overlap.end_ms, barge_in.at_ms), barge_in.next_prompt_ms):
            what, kind = "the killed prompt came back", FailureKind.PLAYED_AFTER_BARGE_IN
            if barge_in.queued:
                what, kind = "a queued prompt played", FailureKind.QUEUE_SURVIVED
            after_ms = again.start_ms - barge_in.at_ms
            reason = f"{what} {after_ms:.0f} ms after BARGE-IN-OCCURRED, before any new SPEAK"
            yield Verdict("stays-killed", Outcome.FAIL, reason, again.start_ms, again.end_ms, after_ms, kind)
        elif barge_in.spared_queue and _played_later(barge_in, signals):
            reason = "the server reported that it played a prompt that BARGE-IN-OCCURRED should have killed"
            at_ms, kind = barge_in.at_ms, FailureKind.QUEUE_SURVIVED
            yield Verdict("stays-killed", Outcome.FAIL, reason, at_ms, at_ms, None, kind)
        else:
            reason = f"nothing was heard again of the prompt, with {len(barge_in.queued)} queued behind it"
            until_ms = min(barge_in.next_prompt_ms, hearing.end_ms)
            yield Verdict("stays-killed", Outcome.PASS, reason, barge_in.at_ms, until_ms)


def _played_later(barge_in: _BargeIn, signals: _Signals) -> bool:
    """A queue can lie still until the next SPEAK wakes it."""
    ends = signals.theirs("SPEAK-COMPLETE", barge_in.next_prompt_ms)
    return any(_id(end) in barge_in.queued and _cause(end) == "000" for end in ends)


def _our_doing(verdict: Verdict, line: Said, signals: _Signals) -> str | None:
    results = signals.results(line.start_ms)
    result_ms = results[0].at_ms if results else _FOREVER
    if signals.ours("STOP", line.start_ms, min(result_ms - 1, line.end_ms + SIGNAL_DUE_MS)):
        return "our platform changed the recogniser's mode before the line's result was due. Fix: add repeats"
    is_owed = verdict.failure_kind is FailureKind.NO_REPLY and result_ms < verdict.end_ms - SIGNAL_DUE_MS
    if is_owed and not signals.ours("SPEAK", result_ms, verdict.end_ms - SIGNAL_DUE_MS):
        return "the recogniser gave its result, and our platform held the reply back. Fix: add repeats"
    return None


def _without_our_pause(verdict: Verdict, line: Said, signals: _Signals, limit_ms: float | None) -> Verdict:
    speaks = signals.ours("SPEAK", line.start_ms, verdict.end_ms)
    results = signals.results(line.start_ms, speaks[-1].at_ms) if speaks else []
    if verdict.value is None or not results:
        return verdict
    paused_ms = max(0.0, speaks[-1].at_ms - max(results[-1].at_ms, line.end_ms))
    took_ms = verdict.value - paused_ms
    reason = (
        f"the result and the reply's audio took {took_ms:.0f} ms, besides {paused_ms:.0f} ms in our platform"
    )
    if limit_ms is not None and took_ms > limit_ms:
        return replace(verdict, reason=f"{reason} (limit {limit_ms:g} ms)", value=took_ms)
    return replace(verdict, outcome=Outcome.PASS, reason=reason, value=took_ms, failure_kind=None)


def _unjudged(verdict: Verdict, reason: str) -> Verdict:
    return replace(verdict, outcome=Outcome.INCONCLUSIVE, reason=reason, value=None, failure_kind=None)


def _id(signal: Signalled) -> str:
    return signal.fields.get("request-id", "")


def _cause(signal: Signalled) -> str:
    return signal.fields.get("completion-cause", "").partition(" ")[0].zfill(3)
