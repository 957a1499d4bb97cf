"""Plays the LiveKit server: takes the agent's worker, and gives it each call as a job in a room of two."""

import asyncio
import hmac
import json
import os
import secrets
import time
import warnings
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

import jwt
from aiohttp import WSMsgType, web
from aiortc import sdp
from google.protobuf.message import DecodeError, Message
from livekit.protocol import agent, models, room, rtc

from orchestrator.plan.protocols.webrtc import DEV_SECRET, LiveKitOptions, is_loopback
from workers.protocols.livekit import CALLER, CALLER_SID, LiveKit
from workers.realtime.connections.base import Declined, Receiver, Surroundings, Unreachable
from workers.realtime.connections.peer import BadDescription, Peer
from workers.realtime.connections.webrtc import ICE_WAIT_S, is_connected, why_unconnected
from workers.realtime.messages import Dial

_SERVER = models.ServerInfo(version="1.9.0", protocol=15)
_MAX_MESSAGE_BYTES = 256 * 1024
_MAX_SIGNALS = 10_000
_MAX_OFFERS = 20
_CLOSE_WAIT_S = 2
_AFTER_A_WRONG_WORKER_S = 12  # A worker tries again every 10 s at most.
_TOKEN_LIFE_S = 6 * 3600
_MICROPHONE = "TR_microphone"
# What `BackgroundAudioPlayer` publishes, beside the agent's voice.
_BACKGROUND = "background_audio"
_SEE_LOG = "see the agent's log"

# A secret's length is the user's choice, and that of LiveKit's development server is short.
warnings.filterwarnings("ignore", category=jwt.warnings.InsecureKeyLengthWarning)


async def connect(dial: Dial, receiver: Receiver, surroundings: Surroundings) -> None:
    options, wait_s = LiveKitOptions.model_validate(dial.route.options), dial.rules.limits.connect_s
    keys = _Keys(options.api_key, options.api_secret or DEV_SECRET)
    server = await _server_at(dial.route.url)
    worker = await server.worker_for(keys, options.agent_name, wait_s)
    call = _Room(dial, receiver, server, worker)
    try:
        await call.open(wait_s)
    except BaseException:
        await call.close()
        raise


@dataclass(frozen=True)
class _Keys:
    key: str
    secret: str

    def sign(self, **claims: object) -> str:
        now_s = int(time.time())
        return jwt.encode(
            {"iss": self.key, "nbf": now_s, "exp": now_s + _TOKEN_LIFE_S, **claims}, self.secret
        )

    def grants(self, token: str) -> dict[str, Any]:
        """Raises jwt.InvalidTokenError."""
        claims = jwt.decode(token, self.secret, ["HS256"], {"require": ["exp"]}, issuer=self.key, leeway=60)
        return grants if isinstance(grants := claims.get("video"), dict) else {}


def _token_of(request: web.Request) -> str:
    return request.headers.get("Authorization", "").removeprefix("Bearer ") or request.query.get(
        "access_token", ""
    )


class _Socket:
    """Protobuf messages on a WebSocket."""

    def __init__(self) -> None:
        self.response = web.WebSocketResponse(
            compress=False, max_msg_size=_MAX_MESSAGE_BYTES, timeout=_CLOSE_WAIT_S
        )

    async def messages(self) -> AsyncIterator[bytes]:
        async for frame in self.response:
            if frame.type is WSMsgType.BINARY:
                yield frame.data
            await asyncio.sleep(0)  # A burst must not hold up the clock.

    async def send(self, message: Message) -> None:
        with suppress(ConnectionError):
            await self.response.send_bytes(message.SerializeToString())


# The server, which a call process keeps from its first such call on, so that the worker stays registered.


@dataclass(eq=False)
class _Worker:
    socket: _Socket
    keys: _Keys
    name: str
    job_type: agent.JobType
    jobs: int = 0


async def _until_the_loop_ends(site: web.TCPSite) -> None:
    """A worker that is cut off comes back at once, and would be served by a loop that is closing."""
    try:
        await asyncio.Event().wait()
    finally:
        await site.stop()


class _Server:
    def __init__(self, url: str) -> None:
        self.url = url
        self.rooms: dict[str, _Room] = {}
        self._keys: set[_Keys] = set()
        self._workers: list[_Worker] = []
        self._worker_came = asyncio.Event()
        self._refusal = ""

    async def listen(self) -> "_Server":
        app = web.Application()
        app.router.add_get("/agent", self._serve_worker)
        # The SDK asks for /rtc/v1 first, and comes here when that is not found.
        app.router.add_get("/rtc", self._serve_room)
        app.router.add_post("/twirp/livekit.RoomService/{method:DeleteRoom|RemoveParticipant}", self._hang_up)
        runner, parts = web.AppRunner(app, access_log=None), urlsplit(self.url)
        await runner.setup()
        try:
            await (site := web.TCPSite(runner, parts.hostname, parts.port)).start()
        except OSError as error:
            await runner.cleanup()
            cause = os.strerror(error.errno or 0).lower()
            fix = "give the route a free port of this machine, and stop any LiveKit server or other run on it"
            raise Unreachable(f"talkover cannot listen there for its worker: {cause}. Fix: {fix}") from None
        self._listening = asyncio.create_task(_until_the_loop_ends(site))
        return self

    async def worker_for(self, keys: _Keys, name: str | None, wait_s: float) -> _Worker:
        self._keys.add(keys)
        with suppress(TimeoutError):
            async with asyncio.timeout(wait_s) as waiting:
                while not (fit := [w for w in self._workers if w.keys == keys and name in (None, w.name)]):
                    self._worker_came.clear()
                    await self._worker_came.wait()
                    # Where one has come that will not do, the right one is seldom far behind.
                    soon_s = asyncio.get_running_loop().time() + _AFTER_A_WRONG_WORKER_S
                    waiting.reschedule(min(waiting.when() or soon_s, soon_s))
            if len(names := sorted({worker.name for worker in fit})) > 1:
                raise Unreachable(
                    f"workers of several agents are there: {names}. Fix: set options.agent_name"
                )
            return min(fit, key=lambda worker: worker.jobs)
        if others := sorted({worker.name for worker in self._workers if worker.keys == keys}):
            raise Unreachable(f"no worker is named {name!r}, only {others}. Fix: correct options.agent_name")
        if self._refusal:
            fix = "give it the route's api_key and api_secret as LIVEKIT_API_KEY and LIVEKIT_API_SECRET"
            raise Unreachable(f"a worker came and was refused, as {self._refusal}. Fix: {fix}")
        fix = f"start the agent with LIVEKIT_URL={self.url}; if it is slow to start, raise limits.connect_s"
        raise Unreachable(f"no worker registered within {wait_s:g} s. Fix: {fix}")

    def _admit(self, token: str) -> _Keys:
        for keys in self._keys:
            try:
                if keys.grants(token).get("agent"):
                    return keys
                self._refusal = "its token is not an agent's"
            except jwt.InvalidSignatureError:
                self._refusal = "its token is signed with another secret"
            except jwt.InvalidIssuerError:
                self._refusal = "its token is of another API key"
            except jwt.InvalidTokenError:
                self._refusal = "its token is missing, malformed or out of date"
        self._worker_came.set()
        raise web.HTTPUnauthorized(text=self._refusal)

    async def _serve_worker(self, request: web.Request) -> web.StreamResponse:
        keys, socket, worker = self._admit(_token_of(request)), _Socket(), None
        await socket.response.prepare(request)
        try:
            async for data in socket.messages():
                message = agent.WorkerMessage.FromString(data)
                match message.WhichOneof("message"):
                    case "register" if worker is None:
                        known = agent.RegisterWorkerResponse(worker_id=_new_id("AW"), server_info=_SERVER)
                        await socket.send(agent.ServerMessage(register=known))
                        worker = _Worker(
                            socket, keys, message.register.agent_name[:200], message.register.type
                        )
                        self._workers.append(worker)
                        self._refusal = ""
                        self._worker_came.set()
                    case "ping":
                        pong = agent.WorkerPong(last_timestamp=message.ping.timestamp, timestamp=_unix_ms())
                        await socket.send(agent.ServerMessage(pong=pong))
                    case "availability" if call := self.rooms.get(message.availability.job_id):
                        call.note_availability(message.availability)
                    case "update_job" if call := self.rooms.get(message.update_job.job_id):
                        if message.update_job.status in (agent.JS_SUCCESS, agent.JS_FAILED):
                            call.end(
                                "its job failed"
                                if message.update_job.status == agent.JS_FAILED
                                else "its job ended"
                            )
        except DecodeError:
            self._refusal = "it sent a message that is not LiveKit's"
        finally:
            if worker:
                self._workers.remove(worker)
        return socket.response

    async def _serve_room(self, request: web.Request) -> web.StreamResponse:
        token = _token_of(request).encode(errors="replace")
        for call in self.rooms.values():
            if call.token and hmac.compare_digest(call.token.encode(), token):
                return await call.serve(request)
        raise web.HTTPUnauthorized(text="the token is for no room that is open")

    async def _hang_up(self, request: web.Request) -> web.Response:
        """An agent ends a call by deleting the room, or by removing the caller from it."""
        with suppress(DecodeError, KeyError, jwt.InvalidTokenError):
            # Both requests have the room in their first field.
            call = self.rooms[room.RoomParticipantIdentity.FromString(await request.read()).room]
            grants = call.keys.grants(_token_of(request))
            if grants.get("roomCreate") or grants.get("roomAdmin"):
                call.end("it closed the room")
                return web.Response(content_type="application/protobuf")
        return web.json_response({"code": "not_found", "msg": "there is no such room"}, status=404)


_servers: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[str, asyncio.Task[_Server]]] = WeakKeyDictionary()


async def _server_at(url: str) -> _Server:
    servers, url = _servers.setdefault(asyncio.get_running_loop(), {}), url.rstrip("/")
    if url not in servers or (servers[url].done() and servers[url].exception()):
        servers[url] = asyncio.create_task(_Server(url).listen())
    return await asyncio.shield(servers[url])


# One call. As with a real server, the agent has one peer connection to listen on and one to speak on.


class _Room:
    def __init__(self, dial: Dial, receiver: Receiver, server: _Server, worker: _Worker) -> None:
        self.keys, self.token = worker.keys, ""
        self._receiver, self._server, self._worker = receiver, server, worker
        name = _new_id("talkover")
        microphone = models.TrackInfo(
            sid=_MICROPHONE, type=models.AUDIO, source=models.MICROPHONE, mime_type="audio/opus"
        )
        self._caller = models.ParticipantInfo(
            sid=CALLER_SID,
            identity=CALLER,
            state=models.ParticipantInfo.ACTIVE,
            version=1,
            tracks=[microphone],
        )
        self._job = agent.Job(
            id=name,
            type=worker.job_type,
            room=models.Room(sid=_new_id("RM"), name=name, creation_time=int(time.time())),
            participant=self._caller if worker.job_type != agent.JT_ROOM else None,
            metadata=json.dumps(dial.route.parameters) if dial.route.parameters else "",
            agent_name=worker.name,
        )
        self._agent = models.ParticipantInfo()
        self._availability: agent.AvailabilityResponse | None = None
        self._socket: _Socket | None = None
        self._address = ""
        self._to_agent, self._from_agent = (Peer(receiver, lambda _: [self._address]) for _ in range(2))
        self._to_agent.hears, self._from_agent.hears = lambda section: False, self._is_voice
        self._dialect = LiveKit(dial.setup)
        self._voice_ids: list[str] = []
        self._early: dict[Peer, list[str]] = {self._to_agent: [], self._from_agent: []}
        """Candidates that came before the SDP that they belong to."""
        self._offers = 0
        self._changed, self._left = asyncio.Event(), asyncio.Event()
        self._is_live, self._ending = False, ""
        receiver.speak(self._dialect, self)
        server.rooms[name] = self
        worker.jobs += 1

    async def open(self, wait_s: float) -> None:
        until_s = asyncio.get_running_loop().time() + wait_s

        async def wait(is_done: Callable[[], object], missing: str, fix: str = _SEE_LOG) -> None:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(until_s):
                    while not (is_done() or self._ending):
                        self._changed.clear()
                        await self._changed.wait()
            self._require_agent()
            if not is_done():
                raise Unreachable(f"{missing} within {wait_s:g} s. Fix: {fix}")

        await self._worker.socket.send(
            agent.ServerMessage(availability=agent.AvailabilityRequest(job=self._job))
        )
        await wait(lambda: self._availability, "its worker did not answer the job")
        await self._assign()
        fix = f"have its entrypoint call session.start or ctx.connect, and {_SEE_LOG}"
        await wait(lambda: self._socket, "it took the job, and did not join the room", fix)
        await self._require_path(self._to_agent, min(wait_s, ICE_WAIT_S))
        fix = f"have it start its session with audio output, and {_SEE_LOG}"
        await wait(lambda: self._from_agent.has_voice, "it joined the room, and published no audio", fix)
        await self._require_path(self._from_agent, min(wait_s, ICE_WAIT_S))
        # An agent holds its greeting until somebody subscribes, so none of it precedes the clock's start.
        for track in self._agent.tracks:
            await self._signal(track_subscribed=rtc.TrackSubscribed(track_sid=track.sid))
        self._require_agent()
        self._is_live = True

    def note_availability(self, availability: agent.AvailabilityResponse) -> None:
        self._availability = self._availability or availability
        self._changed.set()

    def end(self, detail: str) -> None:
        self._ending = self._ending or detail
        self._changed.set()
        if self._is_live:
            self._receiver.on_closed(detail)

    def send(self, messages: Iterable[bytes]) -> None:
        self._to_agent.send(messages)

    async def close(self) -> None:
        self._is_live = False
        del self._server.rooms[self._job.id]
        self._worker.jobs -= 1
        try:
            async with asyncio.timeout(_CLOSE_WAIT_S):
                leave = rtc.LeaveRequest(reason=models.ROOM_DELETED, action=rtc.LeaveRequest.DISCONNECT)
                await self._signal(leave=leave)
                over = agent.JobTermination(job_id=self._job.id)
                await self._worker.socket.send(agent.ServerMessage(termination=over))
                if self._socket:
                    await self._left.wait()
        except TimeoutError:
            pass
        finally:
            await asyncio.gather(self._to_agent.close(), self._from_agent.close())
            if self._socket:
                await self._socket.response.close()

    async def serve(self, request: web.Request) -> web.StreamResponse:
        if self._socket or not request.transport:
            raise web.HTTPConflict(text="the agent is in the room already")
        host = request.transport.get_extra_info("sockname")[0]
        self._address = "127.0.0.1" if is_loopback(host) and ":" in host else host
        socket = _Socket()
        await socket.response.prepare(request)
        self._socket = socket
        self._changed.set()
        try:
            await self._welcome()
            count = 0
            async for data in socket.messages():
                if (count := count + 1) > _MAX_SIGNALS or self._offers > _MAX_OFFERS:
                    raise BadDescription("it flooded the call with signalling")
                if (signal := rtc.SignalRequest.FromString(data)).HasField("leave"):
                    break
                await self._answer(signal)
        except (BadDescription, DecodeError) as error:
            broken = (
                str(error) if isinstance(error, BadDescription) else "it sent a message that is not LiveKit's"
            )
            if self._is_live:
                self._receiver.on_broken(f"the agent broke LiveKit's signalling: {broken}")
            self.end(broken)
        except Exception as error:
            self._receiver.crash(error)
            self.end(f"talkover broke on its signalling: {error!r}")
        finally:
            self._left.set()
            self.end("it left the room")
        return socket.response

    async def _assign(self) -> None:
        answer = self._availability
        assert answer is not None
        if answer.terminate:
            raise Declined(
                "the agent rejected the job. Fix: check the route's parameters, and its request handler"
            )
        if not answer.available:
            fix = "lower agent.max_concurrent_calls, or raise the worker's load_threshold"
            raise Declined(f"the agent's worker is too busy to take a job. Fix: {fix}", retry_after_s=0)
        may = dict.fromkeys(("can_subscribe", "can_publish", "can_publish_data", "can_update_metadata"), True)
        self._agent = models.ParticipantInfo(
            sid=_new_id("PA"),
            identity=answer.participant_identity or "agent",
            name=answer.participant_name,
            metadata=answer.participant_metadata,
            attributes=answer.participant_attributes,
            state=models.ParticipantInfo.ACTIVE,
            kind=models.ParticipantInfo.AGENT,
            permission=models.ParticipantPermission(**may),  # type: ignore[arg-type]
        )
        grants = {"roomJoin": True, "room": self._job.room.name, "agent": True}
        self.token = self.keys.sign(sub=self._agent.identity, kind="agent", video=grants)
        # With no URL in it, the job joins at the address that its worker came by.
        assignment = agent.JobAssignment(job=self._job, token=self.token)
        await self._worker.socket.send(agent.ServerMessage(assignment=assignment))

    def _require_agent(self) -> None:
        if self._ending:
            raise Declined(f"the agent gave up the call before it began: {self._ending}. Fix: {_SEE_LOG}")

    async def _require_path(self, peer: Peer, wait_s: float) -> None:
        if not await is_connected(peer, wait_s) and not self._ending:
            fix = "run the agent on this machine's own network, or listen on an address that it can reach"
            raise Unreachable(why_unconnected(peer, fix))

    async def _welcome(self) -> None:
        join = rtc.JoinResponse(
            room=self._job.room,
            participant=self._agent,
            other_participants=[self._caller],
            subscriber_primary=True,
            ping_interval=5,
            ping_timeout=20,
            server_info=_SERVER,
            client_configuration=models.ClientConfiguration(),
        )
        await self._signal(join=join)
        # The stream's id is how the SDK tells whose track this is.
        msid = f"{CALLER_SID}|{_MICROPHONE} {_MICROPHONE}"
        offer = await self._to_agent.offer(self._dialect, "sendonly", ["_reliable", "_lossy"], msid)
        await self._signal(offer=rtc.SessionDescription(type="offer", sdp=offer))

    async def _answer(self, signal: rtc.SignalRequest) -> None:
        match signal.WhichOneof("message"):
            case "answer":
                await self._to_agent.take_answer(signal.answer.sdp)
                await self._add_early(self._to_agent)
            case "offer":
                self._offers += 1
                answer = await self._from_agent.answer(signal.offer.sdp)
                await self._signal(
                    answer=rtc.SessionDescription(type="answer", sdp=answer, id=signal.offer.id)
                )
                await self._add_early(self._from_agent)
                self._changed.set()
            case "trickle":
                await self._add_candidate(signal.trickle)
            case "add_track":
                await self._publish(signal.add_track)
            case "update_metadata":
                await self._update(signal.update_metadata)
            case "ping_req":
                pong = rtc.Pong(last_ping_timestamp=signal.ping_req.timestamp, timestamp=_unix_ms())
                await self._signal(pong_resp=pong)

    async def _add_candidate(self, trickle: rtc.TrickleRequest) -> None:
        peer = self._from_agent if trickle.target == rtc.PUBLISHER else self._to_agent
        try:
            line = str(json.loads(trickle.candidateInit)["candidate"])
        except (ValueError, LookupError, TypeError):
            raise BadDescription("a candidate cannot be read") from None
        if line and peer in self._early:
            self._early[peer].append(line)
        elif line:
            await peer.add_candidate(line)

    async def _add_early(self, peer: Peer) -> None:
        for line in self._early.pop(peer, ()):
            await peer.add_candidate(line)

    async def _publish(self, asked: rtc.AddTrackRequest) -> None:
        track = models.TrackInfo(sid=_new_id("TR"), type=asked.type, source=asked.source, name=asked.name)
        self._agent.tracks.append(track)
        if asked.type == models.AUDIO and asked.name != _BACKGROUND:
            self._voice_ids.append(asked.cid)
        await self._signal(track_published=rtc.TrackPublishedResponse(cid=asked.cid, track=track))
        if self._is_live:
            await self._signal(track_subscribed=rtc.TrackSubscribed(track_sid=track.sid))

    def _is_voice(self, section: sdp.MediaDescription) -> bool:
        return (section.msid or "").rpartition(" ")[2] in self._voice_ids

    async def _update(self, asked: rtc.UpdateParticipantMetadata) -> None:
        self._agent.attributes.update(asked.attributes)
        self._agent.name = asked.name or self._agent.name
        self._agent.metadata = asked.metadata or self._agent.metadata
        self._agent.version += 1
        await self._signal(update=rtc.ParticipantUpdate(participants=[self._agent]))
        done = rtc.RequestResponse(request_id=asked.request_id, reason=rtc.RequestResponse.OK)
        await self._signal(request_response=done)

    async def _signal(self, **fields: Any) -> None:
        if self._socket:
            await self._socket.send(rtc.SignalResponse(**fields))


def _new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(6)}"


def _unix_ms() -> int:
    return time.time_ns() // 1_000_000
