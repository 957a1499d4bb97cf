"""Stored calls whose every sound is at a known time, and a way to see what a browser plays of them."""

import numpy as np

from orchestrator.store import queue
from orchestrator.store.files.archive import Archive
from scenarios.record.recording import Cleared, Recording, Said
from scenarios.verdict import FailureKind, Outcome, Scoring, Verdict
from tests.support.stored import ready_run, take

RATE_HZ = 8000
LINE_MS = 2000
# Notes each source that a page starts: where in its audio, and the gain on its way out.
SPY = """
window.started = [];
const { start, connect } = AudioBufferSourceNode.prototype;
AudioBufferSourceNode.prototype.connect = function (next) {
  this.next = next;
  return connect.call(this, next);
};
AudioBufferSourceNode.prototype.start = function (when, offset, length) {
  started.push({ source: this, when, offset, length });
  return start.call(this, when, offset, length);
};
"""
_LOUD_MS = """() => started.slice(-2).map(({ source, offset, length }) => {
  const rate = source.buffer.sampleRate;
  const played = source.buffer.getChannelData(0).subarray(offset * rate, (offset + length) * rate);
  const loud = (sample) => Math.abs(sample) > 0.1;
  return [played.findIndex(loud), played.findLastIndex(loud)].map((index) => (1000 * index) / rate);
})"""


def loud_ms(page):
    """For the caller and then the agent, the first and last loud sample, from where play last began."""
    return page.evaluate(_LOUD_MS)


def talked_over(stop_ms, *, onset_ms=3000, length_ms=8000, text="Wait a moment", trace=(), hiss=0):
    """The agent speaks from a second before the caller's onset until `stop_ms` after it. The limit is 500."""

    def track(from_ms, to_ms, hz):
        at_ms = np.arange(length_ms * RATE_HZ // 1000) * 1000 / RATE_HZ
        tone = (
            8000 * np.cos(2 * np.pi * hz * (at_ms - from_ms) / 1000) * ((from_ms <= at_ms) & (at_ms < to_ms))
        )
        return (tone + np.random.default_rng(hz).normal(0, hiss, len(tone))).astype(np.int16)

    end_ms = onset_ms + stop_ms
    events = Said(onset_ms, onset_ms + LINE_MS, text, "cut-in", 0), Cleared(end_ms - 20, 900, True)
    caller, agent = track(onset_ms, onset_ms + LINE_MS, 310), track(onset_ms - 1000, end_ms, 500)
    outcome, kind = (Outcome.FAIL, FailureKind.STOPPED_LATE) if stop_ms > 500 else (Outcome.PASS, None)
    reason = f"the agent stopped {stop_ms} ms after the caller cut in"
    verdicts = (
        Verdict("speaks", Outcome.PASS, "it was heard", 0, onset_ms - 1000),
        Verdict("stop", outcome, reason, onset_ms, end_ms, stop_ms, kind),
    )
    scoring = Scoring(outcome, reason, verdicts, kind, stop_ms=stop_ms)
    return Recording(RATE_HZ, caller, agent, events, trace=trace), scoring


def heard_run(db, home, calls, **plan):
    """Each call is a spec, a recording and a scoring. Their ids are the run's with -1, -2 and so on."""
    run_id = ready_run(db, [spec for spec, *_ in calls], max_concurrent_calls=10_000, **plan)
    for claim, (_, recording, scoring) in zip(take(db, len(calls), run_id), calls, strict=True):
        key = Archive(str(home)).save(f"{run_id}/{claim.attempt_id}", recording)
        queue.finish_attempt(db, claim.attempt_id, recording=key, lateness_ms=1, residual_echo_loss_db=None)
        queue.save_scoring(db, claim.attempt_id, scoring, retry=False)
    return run_id
