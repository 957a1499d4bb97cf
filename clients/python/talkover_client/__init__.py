"""talkover in your own project: traces for Pipecat and LiveKit, a REST client and a pytest fixture."""

from typing import TYPE_CHECKING, Any

from talkover_client._rest import Call, Check, Client, Gate, Problem, Progress, Result, Run, TalkoverError
from talkover_client._trace import Parameters, Trace

if TYPE_CHECKING:
    from livekit.agents import AgentSession
    from pipecat.pipeline.worker import PipelineWorker

__all__ = [
    "Call",
    "Check",
    "Client",
    "Gate",
    "Problem",
    "Progress",
    "Result",
    "Run",
    "TalkoverError",
    "Trace",
    "trace_livekit",
    "trace_pipecat",
]


def trace_pipecat(worker: "PipelineWorker", parameters: Parameters) -> Trace:
    """Traces this call if its `parameters` hold an allowed `trace_url`. Call it before the worker runs."""
    trace = Trace(parameters)
    if trace.is_on:
        with trace.guard():
            from talkover_client._pipecat import PipecatObserver

            worker.add_observer(PipecatObserver(trace, worker.pipeline))
    return trace


def trace_livekit(session: "AgentSession[Any]", parameters: Parameters) -> Trace:
    """The same for a session, before it starts. `parameters` are usually `ctx.job.metadata`."""
    trace = Trace(parameters)
    if trace.is_on:
        with trace.guard():
            from talkover_client._livekit import SessionListener

            SessionListener(trace, session)
    return trace
