"""Whether a posted trace is fit to judge by. One that is not is set aside, as if the agent had sent none."""

from dataclasses import replace

from orchestrator.store.evidence.traces import PostedTrace
from scenarios.record.recording import Recording
from scenarios.record.trace import Config, PromptStarted, State, TraceEvent, merged
from scenarios.timeline.hearing import Hearing

# An agent says that it speaks before it is heard, or at worst this long after.
_TRAILS_SOUND_MS = 100
_FIX_CLOCK = "Fix: give each event at_ms, or end each batch with a clock event"


def doubt_about(posted: PostedTrace, recording: Recording, audible_dbfs: float | None) -> str | None:
    """A check would take a missing or misplaced event for the agent's fault, or for its innocence."""
    if posted.overflowed:
        return "it passed the limit of a trace. Fix: send fewer partial transcripts and histories"
    if posted.first_problem:
        return f"something that was posted was refused: {posted.first_problem}"
    return _doubt_about_times(posted, Hearing(recording, audible_dbfs)) if posted.timed_by_arrival else None


def with_trace(recording: Recording, posted: PostedTrace, doubt: str | None) -> Recording:
    usable = tuple(event for event in posted.events if not doubt or isinstance(event, Config))
    # What a protocol's own messages say may have been posted too, and must not count twice.
    told = {event.type for event in usable} - {"config"}
    if "prompt_started" in told:
        told |= {"prompt_text", "prompt_ended"}
    trace = merged(tuple(e for e in recording.trace if e.type not in told), usable)
    return with_doubt(replace(recording, trace=trace), doubt)


def with_doubt(recording: Recording, doubt: str | None, what: str = "trace was") -> Recording:
    """Otherwise the user would be told to send events that the agent did send."""
    if not doubt or recording.set_aside:
        return recording
    return replace(recording, set_aside=f"{what} set aside, as {doubt}")


def _doubt_about_times(posted: PostedTrace, hearing: Hearing) -> str | None:
    """Events that were held back all seem late by the wait, which the audio gives away."""
    speaks_ms = next((event.time_ms for event in posted.events if _says_it_speaks(event)), None)
    if speaks_ms is not None and hearing.sounds:
        late_ms = speaks_ms - hearing.sounds[0].start_ms
        if late_ms > _TRAILS_SOUND_MS:
            return f"its times, estimated from unix_ms, trail the audio by {late_ms:.0f} ms. {_FIX_CLOCK}"
    elif any(event.time_ms > hearing.end_ms for event in posted.events if not isinstance(event, Config)):
        return f"its times, estimated from unix_ms, run past the call's end. {_FIX_CLOCK}"
    return None


def _says_it_speaks(event: TraceEvent) -> bool:
    return isinstance(event, PromptStarted) or (isinstance(event, State) and event.state == "speaking")
