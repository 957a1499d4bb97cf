"""`talkover agent`: run the reference agent."""

import errno
import signal
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.errors import InputError, Problem

if TYPE_CHECKING:
    from reference_agent.resources import Resources
    from reference_agent.settings import CallSettings


def agent(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port; 0 picks a free one.")] = 8765,
    sip_port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="Also answer SIP and MRCPv2 on this port, over UDP and TCP."),
    ] = None,
    livekit_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Also work for a livekit route with this url and the default keys."),
    ] = None,
    fault: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Plant a fault, such as no-echo-gate, in calls that name none. Repeatable."
        ),
    ] = None,
    style: Annotated[str, typer.Option(help="scripted, or chatty to behave like an LLM agent.")] = "scripted",
    language: Annotated[str, typer.Option(help="en, or es to speak Spanish in calls that name none.")] = "en",
) -> None:
    """Run the reference agent, a small voice agent that speaks every protocol that talkover does."""
    # SIGTERM then unwinds the stack as Ctrl-C does, also while the agent is still starting.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        import uvloop

        defaults = _defaults(fault or [], style, language)
        if livekit_url is not None:
            from orchestrator.plan.protocols import PROTOCOLS

            PROTOCOLS["livekit"].check_url(livekit_url, "--livekit-url")
        resources = _resources(spanish=language == "es")
        uvloop.run(_serve(resources, defaults, host, port, sip_port, livekit_url))


def _defaults(faults: list[str], style: str, language: str) -> "CallSettings":
    from reference_agent.settings import CallSettings, Fault, Style

    problems = [
        Problem(option, f"{name!r} is unknown", f"use one of {', '.join(known)}")
        for option, names, known in (
            ("--fault", faults, list(Fault)),
            ("--style", [style], list(Style)),
            ("--language", [language], ["en", "es"]),
        )
        for name in names
        if name not in known
    ]
    if problems:
        raise InputError(*problems)
    return CallSettings(
        faults=frozenset(map(Fault, faults)), style=Style(style), language="es" if language == "es" else "en"
    )


def _resources(*, spanish: bool = False) -> "Resources":
    from orchestrator.settings import Settings
    from personas.voices.base import VoiceError
    from reference_agent.resources import load

    cache_dir = Settings().cache_dir / "reference-agent"
    try:
        return load(cache_dir, spanish=spanish)
    except VoiceError as error:
        raise InputError(Problem("the agent's voice", error.cause, error.fix)) from error
    except (OSError, ValueError, EOFError) as error:
        fix = "delete that folder, or set TALKOVER_CACHE_DIR to one that you can write to"
        raise InputError(
            Problem("", f"the cache cannot be used: {error}", fix, file=str(cache_dir))
        ) from error


async def _serve(
    resources: "Resources",
    defaults: "CallSettings",
    host: str,
    port: int,
    sip_port: int | None,
    livekit_url: str | None,
) -> None:
    import asyncio

    from orchestrator.plan.protocols.webrtc import DEV_KEY, DEV_SECRET
    from reference_agent.server import serving
    from reference_agent.sessions.webrtc import LiveKitSession
    from reference_agent.speech.server import serving_sip_and_mrcp
    from reference_agent.webrtc import work_for

    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with AsyncExitStack() as stack:
        urls = []
        for option, at, serve in (("--port", port, serving), ("--sip-port", sip_port, serving_sip_and_mrcp)):
            if at is None:
                continue
            try:
                urls.append(await stack.enter_async_context(serve(resources, defaults, host=host, port=at)))
            except (OSError, UnicodeError) as error:
                raise InputError(cannot_listen(error, host, at, option)) from error
        for url in urls:
            print(f"Reference agent listening on {url}", flush=True)
        if livekit_url:
            make_session = partial(LiveKitSession, resources, defaults)
            worker = work_for(livekit_url.rstrip("/"), make_session, DEV_KEY, DEV_SECRET)
            stack.callback(asyncio.create_task(worker).cancel)
            print(f"Reference agent working for {livekit_url}", flush=True)
        await stop.wait()


def cannot_listen(error: OSError | UnicodeError, host: str, port: int, option: str = "--port") -> Problem:
    other_port = f"choose another port, or pass {option} 0 for a free one"
    match error:
        case OSError(errno=errno.EADDRINUSE):
            return Problem(option, f"port {port} is already in use", other_port)
        case PermissionError():
            return Problem(option, f"you may not listen on port {port}", other_port)
    return Problem(
        "--host", f"cannot listen on {host!r}: {error}", "use an address of this machine, such as 127.0.0.1"
    )
