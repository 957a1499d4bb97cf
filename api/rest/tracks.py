"""What a call's latest attempt recorded."""

import io
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from typing import TypeVar

import soundfile
import structlog
from fastapi import APIRouter, Response

from api.rest.calls import CallId, no_such_call
from api.rest.errors import refusals
from api.rest.openapi import gives
from api.rest.requests import Context, Lanes, NotFound, Refused
from orchestrator.errors import Problem
from orchestrator.store.calls.listing import read_recording_key
from orchestrator.store.evidence.traces import read_trace
from orchestrator.store.schema.tables import CallKind

T = TypeVar("T")
router = APIRouter(tags=["calls"], default_response_class=Response, responses=refusals(410))
_log = structlog.get_logger()


@router.get("/v1/calls/{id}/audio.flac", responses=gives("audio/flac"))
async def get_audio(context: Context, lanes: Lanes, call_id: CallId) -> Response:
    """The caller on the left and the agent on the right."""
    audio = await lanes.small.run(_stored, context, call_id, context.archive.audio)
    if not audio:
        raise NotFound(Problem("call", "it ended before any audio", "see its events.json for why"))
    return Response(audio, media_type="audio/flac")


@router.get("/v1/calls/{id}/caller.wav", responses=gives("audio/wav"))
async def get_caller_track(context: Context, lanes: Lanes, call_id: CallId) -> Response:
    """What was sent to the agent."""
    return await lanes.small.run(_wav, context, call_id, "caller")


@router.get("/v1/calls/{id}/agent.wav", responses=gives("audio/wav"))
async def get_agent_track(context: Context, lanes: Lanes, call_id: CallId) -> Response:
    """What was played to the caller."""
    return await lanes.small.run(_wav, context, call_id, "agent")


@router.get("/v1/calls/{id}/events.json", responses=gives("application/json"))
def get_event_log(context: Context, call_id: CallId) -> Response:
    """What happened when, on the audio's clock, with the agent's own account under `trace`."""
    with context.db.read() as connection:
        call = read_recording_key(connection, call_id)
        posted = read_trace(connection, call.attempt_id).everything if call and call.recording else ()
    log = _stored(context, call_id, partial(context.archive.events, posted=posted))
    return Response(log, media_type="application/json")


def _wav(context: Context, call_id: str, track: str) -> Response:
    recording, wav = _stored(context, call_id, context.archive.load), io.BytesIO()
    soundfile.write(wav, getattr(recording, track), recording.rate_hz, format="WAV")
    return Response(wav.getvalue(), media_type="audio/wav")


def _stored(context: Context, call_id: str, fetch: Callable[[str], T]) -> T:
    with context.db.read() as connection:
        call = read_recording_key(connection, call_id)
    if call is None:
        raise no_such_call(call_id)
    if call.was_recorded and call.audio_removed_at:
        cause = f"its recording was removed on {call.audio_removed_at:%Y-%m-%d}"
        fix = "run the matrix again; TALKOVER_KEEP_AUDIO_DAYS says how long recordings are kept"
        raise Refused(HTTPStatus.GONE, Problem("call", cause, fix))
    if call.kind == CallKind.TEXT:
        raise NotFound(Problem("call", "a text call has no recording", "see `turns` in /v1/calls/{id}"))
    if call.recording is None and call.kind == CallKind.RECORDING:
        raise NotFound(Problem("call", "no copy of its audio was kept", "listen to the file that was scored"))
    if call.recording is None:
        raise NotFound(Problem("call", "it has no recording", "wait until it has ended, or see its attempts"))
    try:
        return fetch(call.recording)
    except FileNotFoundError:
        fix = "give the server and every worker the same TALKOVER_STORAGE_URL"
        raise NotFound(Problem("call", "its recording is not in this server's storage", fix)) from None
    except Exception:  # Each storage backend has errors of its own.
        _log.exception("cannot read a recording", call_id=call_id)
        problem = Problem("storage", "the recording cannot be read", "try again, or see the server's log")
        raise Refused(HTTPStatus.SERVICE_UNAVAILABLE, problem) from None
