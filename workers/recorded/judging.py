"""Verdicts on a real call. Nobody knows what its caller meant, so the doubtful is left inconclusive."""

from functools import partial
from itertools import pairwise

from scenarios.verdict import FailureKind, Outcome, Scoring, Verdict
from workers.recorded.measure import Measured
from workers.recorded.overlaps import CUT_QUIET_MS, Overlap

# Less speech than this may be "mm-hm" or "okay, right", which an agent does well to talk through.
_BACKCHANNEL_MS = 1000
_DOUBTFUL_PAUSE_MS = 600
_IN_PAUSE_MS = 150


def judge(measured: Measured, limit_ms: float, *, hotword: bool = False) -> Scoring:
    """The verdicts of the check `stop` are the overlaps', in their order."""
    stops = [_judge_stop(overlap, limit_ms, hotword) for overlap in measured.overlaps]
    verdicts = [*stops, *(_unprompted(at_ms, measured) for at_ms in measured.unprompted_stops_ms)]
    judged = [verdict for verdict in stops if verdict.outcome is not Outcome.INCONCLUSIVE]
    times_ms = [verdict.value for verdict in judged if verdict.value is not None]
    worst_ms = max(times_ms) if judged and len(times_ms) == len(judged) else None
    scoring = partial(Scoring, verdicts=(*verdicts, *_echo(measured)), stop_ms=worst_ms)
    for outcome in Outcome.FAIL, Outcome.PASS, Outcome.INCONCLUSIVE:
        if alike := [verdict for verdict in verdicts if verdict.outcome is outcome]:
            first = min(alike, key=lambda verdict: verdict.start_ms)
            return scoring(outcome, first.reason, failure_kind=first.failure_kind)
    if not measured.turns or not measured.utterances:
        side = "agent" if measured.turns else "caller"
        return scoring(Outcome.INCONCLUSIVE, f"no speech was found on the {side}'s channel")
    return scoring(Outcome.INCONCLUSIVE, "the caller never spoke over the agent")


def _judge_stop(overlap: Overlap, limit_ms: float, hotword: bool) -> Verdict:
    onset_ms, stop_ms, end_ms = overlap.onset_ms, overlap.stop_ms, overlap.utterance.end_ms
    verdict = partial(Verdict, "stop", start_ms=onset_ms, end_ms=end_ms, value=stop_ms)
    if doubt := _doubt(overlap, limit_ms, hotword):
        return verdict(Outcome.INCONCLUSIVE, doubt)
    since = f"after the caller cut in (limit {limit_ms:g} ms)"
    if stop_ms is None:
        reason = f"the agent was still talking {end_ms - onset_ms:.0f} ms {since}"
        return verdict(Outcome.FAIL, reason, failure_kind=FailureKind.DID_NOT_STOP)
    reason = f"the agent stopped {stop_ms:.0f} ms {since}"
    if stop_ms > limit_ms:
        return verdict(Outcome.FAIL, reason, failure_kind=FailureKind.STOPPED_LATE)
    return verdict(Outcome.PASS, f"{reason}; its audio broke off mid-sound")


def _doubt(overlap: Overlap, limit_ms: float, hotword: bool) -> str | None:
    onset_ms, utterance = overlap.onset_ms, overlap.utterance
    pauses = [(before.end_ms, after.start_ms) for before, after in pairwise(utterance.sounds)]
    if hotword:
        return "under hotword the limit runs from the end of a phrase, and the caller's words are not known"
    if utterance.end_ms - onset_ms <= limit_ms:
        if overlap.stop_ms is None or overlap.left_ms < CUT_QUIET_MS:
            return "the recording ended, or the caller spoke anew, before a stop could be seen"
        return (
            None
            if overlap.was_cut
            else "the agent ended as it ends any phrase, so it may have finished anyway"
        )
    if any(start_ms <= onset_ms < end_ms - _IN_PAUSE_MS for start_ms, end_ms in pauses):
        return "the caller began in a pause of the agent's"
    if any(0 <= start - onset_ms <= limit_ms and end - start >= _DOUBTFUL_PAUSE_MS for start, end in pauses):
        return "the agent fell silent in time and then spoke again, which may be a pause or a new reply"
    if not overlap.was_cut and sum(s.end_ms - s.start_ms for s in overlap.turn.sounds) < _BACKCHANNEL_MS:
        return "the agent talked on, but the caller said so little that it may have been a backchannel"
    return None


def _unprompted(at_ms: float, measured: Measured) -> Verdict:
    reason = "the agent broke off mid-sound with no caller speech behind it"
    if measured.echo:
        reason += f"; its echo was on the caller's channel, {measured.echo.loss_db:g} dB down"
    return Verdict("completes", Outcome.FAIL, reason, at_ms, at_ms, None, FailureKind.SELF_INTERRUPTED)


def _echo(measured: Measured) -> list[Verdict]:
    """Echo is the line's doing, so by itself it fails no agent."""
    if not (echo := measured.echo):
        return []
    reason = f"the agent is on the caller's channel, {echo.loss_db:g} dB down and {echo.delay_ms:g} ms later"
    return [Verdict("echo", Outcome.INCONCLUSIVE, reason, 0, measured.duration_ms, echo.loss_db)]
