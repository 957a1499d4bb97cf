"""`talkover init`, `schema`, `plan` and `check`: writing a matrix, and trying it before a run."""

from __future__ import annotations

import json
import os
import shlex
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from api.cli.output import file_option, require_writable, writing
from orchestrator.errors import InputError, Problem
from orchestrator.phrasing import counted, printable

if TYPE_CHECKING:
    from orchestrator.plan.matrix.sampling import Coverage
    from orchestrator.spec import Plan, Spec
    from workers.check.diagnosis import Diagnosis

# `talkover init` and `talkover schema`: what a user needs to begin a matrix.

SCHEMA_FILE = "talkover.schema.json"

# Where `talkover agent --sip-port 5060` answers.
_URLS = {
    "twilio": "ws://127.0.0.1:8765/ws",
    **{name: f"ws://127.0.0.1:8765/{name}" for name in ("telnyx", "plivo", "exotel", "pipecat")},
    "openai-realtime": "ws://127.0.0.1:8765/v1/realtime",
    "pcm": "ws://127.0.0.1:8765/pcm",
    **dict.fromkeys(("sip", "mrcp"), "sip:agent@127.0.0.1:5060"),
    "webrtc": "http://127.0.0.1:8765/api/offer",
    "livekit": "ws://127.0.0.1:7880",
    **dict.fromkeys(("elevenlabs", "vapi", "retell"), "http://127.0.0.1:8765"),
    "text": "http://127.0.0.1:8765/text",
}
_HEADERS = 'headers: {Authorization: "Bearer {secret.AGENT}"}  # read from TALKOVER_SECRET_AGENT'
_PARAMETERS = 'parameters: {silence_ms: "{endpointing_ms}"}  # how a setting reaches your agent'
_DIGEST = 'options: {username: talkover, password: "{secret.AGENT}"}  # read from TALKOVER_SECRET_AGENT'
_HINTS = {
    "pipecat": (_HEADERS, _PARAMETERS, "options: {rate_hz: 16000}  # the bot's audio_in_sample_rate"),
    "openai-realtime": (_HEADERS, "options: {instructions: You book appointments. Greet the caller first.}"),
    "pcm": (_HEADERS, _PARAMETERS, "options: {rate_hz: 16000, output_rate_hz: 24000}"),
    "sip": (_DIGEST, _PARAMETERS),
    "mrcp": (_DIGEST,),
    "livekit": (
        _PARAMETERS,
        'options: {api_secret: "{secret.AGENT}"}  # its LIVEKIT_API_SECRET, unless that is "secret"',
    ),
    "text": (_HEADERS, "options: {format: openai-chat, model: my-model}  # for a chat completions endpoint"),
}
# For each hosted platform: the options that it needs, and those that let a matrix vary its settings.
_HOSTED = {
    "elevenlabs": (
        "agent_id: your-agent-id",
        'branch_id: {axis: endpointing_ms, values: {"300": eager-branch-id, "700": patient-branch-id}}',
    ),
    "vapi": ("assistant_id: your-assistant-id", "voice_seconds: 0.2  # how much speech interrupts it"),
    "retell": ("agent_id: your-agent-id", "stt_provider: deepgram  # your agent's, to set endpointing_ms"),
}
_WARNING = (
    "These calls are real, and your agent's real tools will run: bookings, payments, messages, transfers.",
    "Point the route at a test deployment.",
)
_STARTER = """\
# yaml-language-server: $schema={schema}
# {warning}
version: 1
agent:
  name: my-agent
  max_concurrent_calls: 2
  routes:
    main:
      protocol: {protocol}
      url: {url}
      {hints}
{calls}
gate:
  min_pass_rate: 0.95
"""
_AUDIO_CALLS = """\
matrix:  # every key is an axis, and each combination is a call
  scenario: [interrupt, silent-caller]
  persona: calm
  preset: [clean, speakerphone]
  # endpointing_ms: [300, 700]  # your agent's own setting, which the route must send
limits:
  stop_ms: 800  # the longest that the agent may talk on over the caller"""
_TEXT_CALLS = """\
cases:  # or the name of a YAML, JSON Lines or CSV file of them
  - transcript: I would like to cancel my order, the number is 4729
    identifiers: ["4729"]
    tools: [lookup_order, cancel_order]  # what your agent should call
    writes: [cancel_order]  # the tools that change something
matrix:  # every key is an axis, and each combination is a call
  scenario: misheard-request
  perturbation: [digits-as-words, dropped-words, cut-turn]"""


def init(
    file: Annotated[Path, typer.Argument(help="The matrix file to write.")] = Path("talkover.yaml"),
    url: Annotated[
        str | None, typer.Option(help="The agent's address. By default, that of `talkover agent`.")
    ] = None,
    protocol: Annotated[
        str | None,
        typer.Option(help=f"One of {', '.join(_URLS)}. By default, the one that the URL suggests."),
    ] = None,
) -> None:
    """Write a starter matrix, and beside it the JSON Schema for your editor."""
    from orchestrator.plan.document.reading import read_document
    from orchestrator.plan.planner import plan_matrix

    protocol = protocol or _platform_at(url) or _protocol_of(url or "")
    text = _starter(protocol, url)
    if file.suffix.lower() == ".json":
        raise InputError(Problem("", "the starter is YAML", "give a name that ends in .yaml", str(file)))
    try:
        plan = plan_matrix(read_document(text).value)
    except InputError as error:
        raise InputError(*(replace(each, field="--url", line=None) for each in error.problems)) from None
    if os.path.lexists(file):
        raise InputError(Problem("", "the file exists", "name another, or remove it", str(file)))
    for path, content in ((file, text), (file.with_name(SCHEMA_FILE), _schema().encode())):
        if not os.path.lexists(path):
            with writing(path, "") as stream:
                stream.write(content)
    calls = counted(plan.call_count, "call")
    calls += f" and {plan.control_count} control calls" if plan.control_count else ""
    name = shlex.quote(str(file))
    typer.echo(printable(f"Wrote {file}: {calls} over {protocol}. Editors read {SCHEMA_FILE} beside it."))
    typer.echo(f"Warning: {' '.join(_WARNING)}")
    if protocol == "livekit":
        room = url or _URLS[protocol]
        keys = "LIVEKIT_API_KEY=devkey LIVEKIT_API_SECRET=secret"
        typer.echo(printable(f"talkover plays the server. Start your agent with LIVEKIT_URL={room} {keys}"))
    typer.echo(printable(f"Next: talkover check {name}, then talkover run {name}"))


def schema() -> None:
    """Print the JSON Schema of the matrix file, for editors."""
    typer.echo(_schema(), nl=False)


def _schema() -> str:
    from orchestrator.plan.json_schema import for_editors

    return json.dumps(for_editors(), indent=1) + "\n"


def _protocol_of(url: str) -> str:
    address = url.lower().partition("?")[0].rstrip("/")
    if address.startswith(("sip:", "sips:")):
        return "sip"
    if address.startswith("http") and address.endswith("/offer"):
        return "webrtc"
    return "livekit" if address.endswith((":7880", ".livekit.cloud")) else "twilio"


def _starter(protocol: str, url: str | None) -> bytes:
    from orchestrator.problems import nearest, refusal, shown

    if protocol not in _URLS:
        raise refusal("--protocol", f"there is no protocol {shown(protocol)}", nearest(protocol, _URLS))
    return _STARTER.format(
        schema=SCHEMA_FILE,
        warning="\n# ".join(_WARNING),
        protocol=protocol,
        url=json.dumps(_URLS[protocol] if url is None else url),
        hints="\n      ".join(_hints(protocol, url)),
        calls=_TEXT_CALLS if protocol == "text" else _AUDIO_CALLS,
    ).encode()


def _hints(protocol: str, url: str | None) -> list[str]:
    if protocol not in _HOSTED:
        return [f"# {hint}" for hint in _HINTS.get(protocol, (_HEADERS, _PARAMETERS))]
    needed, hint = _HOSTED[protocol]
    key = 'api_key: "{secret.AGENT}"  # read from TALKOVER_SECRET_AGENT'
    if _platform_at(url):
        options = [needed, key]
    else:
        options = [needed, *(["sip_url: sip:127.0.0.1:5060"] if protocol == "retell" else []), f"# {key}"]
    return ["options:", *(f"  {line}" for line in (*options, f"# {hint}"))]


def _platform_at(url: str | None) -> str | None:
    from orchestrator.plan.protocols.hosted import API_HOSTS

    return next((name for host, name in API_HOSTS.items() if f"{url}/".startswith(f"https://{host}/")), None)


# `talkover plan`: what a matrix asks for, with nothing dialled.


_CALLS_SHOWN = 10
_VALUES_SHOWN = 12


def plan(
    file: Annotated[Path, typer.Argument(help="The matrix file.")],
    json_file: Annotated[Path | None, file_option("--json", "Write the plan as JSON")] = None,
) -> None:
    """Show the calls that a matrix asks for and how long they take. Nothing is dialled."""
    from orchestrator.plan.load import load_cells

    cells = load_cells(file)
    planned = cells.plan
    first = list(islice(planned.calls(), planned.control_count, planned.control_count + _CALLS_SHOWN))
    if json_file:
        require_writable(json_file, "--json", but_not=file)
        with writing(json_file, "--json") as stream:
            stream.write(json.dumps(_as_json(planned, first, cells.coverage), indent=2).encode() + b"\n")
    _show(planned, first, cells.coverage)


def _as_json(plan: Plan, first: list[Spec], coverage: Coverage | None) -> dict[str, object]:
    return {
        "name": plan.name,
        "agent": plan.agent_name,
        "seed": plan.seed,
        "axes": plan.axes,
        "sample": asdict(coverage) if coverage else None,
        "call_count": plan.call_count,
        "control_count": plan.control_count,
        "max_rechecks": plan.gate.recheck_budget(plan.call_count),
        "max_concurrent_calls": plan.max_concurrent_calls,
        "max_calls_per_s": plan.max_calls_per_s,
        "estimated_call_s": plan.estimated_call_s,
        "estimated_wall_s": plan.estimated_wall_s,
        "secrets": sorted(plan.secret_names),
        "first_calls": [{**_cell(plan, call), "repeat": call.repeat, "seed": call.seed} for call in first],
    }


def _show(plan: Plan, first: list[Spec], coverage: Coverage | None) -> None:
    from orchestrator.plan.matrix.axes import label
    from orchestrator.plan.placeholders import SECRET_PREFIX

    calls = counted(plan.call_count, "call")
    _echo(
        f"{plan.name}: {calls} and {plan.control_count} control calls to {plan.agent_name}, seed {plan.seed}"
    )
    if plan.text_count:
        _echo(f"Text calls among them: {plan.text_count:,}")
    if budget := plan.gate.recheck_budget(plan.call_count):
        _echo(f"The gate may add {counted(budget, 'recheck')}, if a cell is in doubt")
    typer.echo("\nAxes")
    _table([[name, _listed(values)] for name, values in plan.axes.items()])
    typer.echo("\nFirst calls, after the control calls")
    varied = [name for name, values in plan.axes.items() if len(values) > 1 or name == "scenario"]
    cells = [_cell(plan, call) for call in first]
    varied += ["transcript"] if all("transcript" in cell for cell in cells) else []
    _table([varied, *([label(cell[name]) for name in varied] for cell in cells)])
    _echo("")
    if coverage and coverage.pairs:
        _echo(
            f"Sample: {counted(coverage.cells, 'cell')} cover{'s' * (coverage.cells == 1)} "
            f"{coverage.pairs_covered:,} of {coverage.pairs:,} pairs of values; "
            f"with this seed, sample: {coverage.cells_for_all_pairs} covers all"
        )
    if plan.secret_names:
        _echo(f"Secrets needed: {', '.join(SECRET_PREFIX + name for name in sorted(plan.secret_names))}")
    _echo(
        f"Estimate: {_duration(plan.estimated_call_s)} of calls, "
        f"about {_duration(plan.estimated_wall_s)} at {plan.max_concurrent_calls} at once"
    )


def _cell(plan: Plan, call: Spec) -> dict[str, object]:
    """The call's value on each axis, with ranges drawn."""
    from orchestrator.spec import TextSpec

    factors = call.factors()
    cell = {name: factors.get(name) for name in plan.axes}
    return cell | {"transcript": call.script.opening} if isinstance(call, TextSpec) else cell


def _listed(values: tuple[str, ...]) -> str:
    more = len(values) - _VALUES_SHOWN
    return ", ".join(values[:_VALUES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def _table(rows: list[list[str]]) -> None:
    rows = [[*map(printable, row)] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        _echo("  " + "  ".join(map(str.ljust, row, widths)).rstrip())


def _echo(text: str) -> None:
    typer.echo(printable(text))


# `talkover check`: three calls on each route, and what they show.


def check(file: Annotated[Path, typer.Argument(help="The matrix file.")]) -> None:
    """Place three calls per route, and tell how the agent behaves, what works and what to fix.

    Exits 0 if all is well, 1 if there is something to fix, and 3 if a route could not be tried.
    """
    from rich.console import Console

    from api.cli.running import agent_here
    from api.cli.uploads import keep_here
    from orchestrator.analysis.summary.profiles import describe_profile
    from orchestrator.plan.load import load_plan
    from orchestrator.plan.probes import plan_check
    from orchestrator.settings import Settings
    from orchestrator.store.files.storage import open_storage
    from orchestrator.store.schema.columns import without_queries
    from workers.check.probe import probe_routes
    from workers.context import open_archive, open_studio
    from workers.secrets import read_secrets

    plan, settings = load_plan(file), Settings()
    read_secrets(plan.secret_names)
    open_storage(settings).require_usable("TALKOVER_STORAGE_URL" if settings.storage_url else "TALKOVER_HOME")
    keep_here(settings, plan.audio, plan.audio_fields)
    untried = faulty = False
    probes = probe_routes(
        plan_check(plan), plan.max_concurrent_calls, open_studio(settings), settings, plan.max_calls_per_s
    )
    with agent_here(plan, Console(stderr=True)) as agent:
        typer.echo("Calling. This can take a few minutes for each route.", err=True)
        for number, probe in enumerate(probes, 1):
            findings, profile = probe.diagnosis.findings, probe.diagnosis.profile
            typer.echo(f"Route {printable(probe.route)}")
            for item, finding in findings.items():
                mark = {True: "ok", False: "FIX", None: "?"}[finding.fits]
                typer.echo(f"  {mark:<4}{item:<13}{printable(without_queries(finding.detail))}")
            if profile:
                typer.echo("  Profile")
                for topic, text in describe_profile(profile).items():
                    typer.echo(f"      {topic:<13}{printable(text)}")
            _show_door(probe.diagnosis)
            for suggestion in probe.diagnosis.suggestions:
                typer.echo(f"  Suggestion: {suggestion}")
            # The call that asks the question comes first, and then the control calls.
            for back, recording in enumerate([*probe.recordings[-1:], *probe.recordings[:-1]]):
                key = open_archive(settings).save(
                    f"check/route-{number}{f'-control-{back}' if back else ''}", recording
                )
                typer.echo(f"  Listen: {settings.home / key}")
            if findings["reachable"].fits:
                faulty |= any(finding.fits is False for finding in findings.values())
            untried |= not probe.tried
            agent.check()
    raise typer.Exit(1 if faulty else 3 if untried else 0)


def _show_door(diagnosis: Diagnosis) -> None:
    if diagnosis.conversation:
        typer.echo("  Conversation")
    for turn in diagnosis.conversation:
        _echo(f"      agent        {turn.heard or '(nothing)'}")
        if own := " ".join(filter(None, [turn.said, turn.pressed and f"(presses {turn.pressed})"])):
            _echo(f"      {'model' if turn.move == 'model' else 'caller':<13}{own}")
    if diagnosis.unanswered:
        typer.echo("  To get past this, add to agent.dialogue.answers, with your words or with press")
    for question in diagnosis.unanswered:
        _echo(f'      - {{asked: [{json.dumps(question[-500:], ensure_ascii=False)}], say: ""}}')
