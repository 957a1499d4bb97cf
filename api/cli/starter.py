"""`talkover init` and `talkover schema`: what a user needs to begin a matrix."""

import json
import os
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from api.cli.output import printable, writing
from orchestrator.errors import InputError, Problem
from orchestrator.words import counted

SCHEMA_FILE = "talkover.schema.json"

# Where `talkover agent --sip-port 5060` answers.
_URLS = {
    "twilio": "ws://127.0.0.1:8765/ws",
    **{name: f"ws://127.0.0.1:8765/{name}" for name in ("telnyx", "plivo", "exotel", "pipecat")},
    "openai-realtime": "ws://127.0.0.1:8765/v1/realtime",
    "pcm": "ws://127.0.0.1:8765/pcm",
    **dict.fromkeys(("sip", "mrcp"), "sip:agent@127.0.0.1:5060"),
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
    "text": (_HEADERS, "options: {format: openai-chat, model: my-model}  # for a chat completions endpoint"),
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
      # {hints}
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
        typer.Option(help=f"One of {', '.join(_URLS)}. By default sip for a sip: URL, and otherwise twilio."),
    ] = None,
) -> None:
    """Write a starter matrix, and beside it the JSON Schema for your editor."""
    from orchestrator.plan.planner import plan_matrix
    from orchestrator.plan.reading import read_document

    protocol = protocol or ("sip" if url and url.lower().startswith(("sip:", "sips:")) else "twilio")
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
    typer.echo(printable(f"Next: talkover check {name}, then talkover run {name}"))


def schema() -> None:
    """Print the JSON Schema of the matrix file, for editors."""
    typer.echo(_schema(), nl=False)


def _schema() -> str:
    from orchestrator.plan.json_schema import for_editors

    return json.dumps(for_editors(), indent=1) + "\n"


def _starter(protocol: str, url: str | None) -> bytes:
    from orchestrator.plan.problems import nearest, refusal, shown

    if protocol not in _URLS:
        raise refusal("--protocol", f"there is no protocol {shown(protocol)}", nearest(protocol, _URLS))
    return _STARTER.format(
        schema=SCHEMA_FILE,
        warning="\n# ".join(_WARNING),
        protocol=protocol,
        url=json.dumps(_URLS[protocol] if url is None else url),
        hints="\n      # ".join(_HINTS.get(protocol, (_HEADERS, _PARAMETERS))),
        calls=_TEXT_CALLS if protocol == "text" else _AUDIO_CALLS,
    ).encode()
