"""Writes the tables of docs/reference/commands.md: `uv run python -m tests.support.command_tables`."""

import typer

from api.cli.main import app
from orchestrator.service.submit import _Limits
from orchestrator.settings import Settings
from tests.support.manual import ROOT

DOC = ROOT / "docs" / "reference" / "commands.md"
MARKER = "<!-- Generated from here on by `uv run python -m tests.support.command_tables`. -->\n"
FIELDS = Settings.model_fields | _Limits.model_fields
MEANINGS = {
    "home": "The folder for `talkover.db` and the recordings",
    "database_url": "`sqlite:///PATH` or `postgresql://…`, in place of SQLite in that folder",
    "broker_url": "A `redis://` or `rediss://` URL, for [separate workers](service.md#workers)",
    "storage_url": "A folder or `s3://bucket/prefix` for audio, in place of `TALKOVER_HOME`",
    "public_url": "The server's address, for links in webhooks and as the base of `{trace_url}`",
    "trace_base_url": "The address to which agents post a [trace](trace.md), if it is another",
    "trace_listen": "Where a local run listens for traces",
    "allowed_hosts": "The hosts that the [service](service.md) may dial. If unset, loopback only",
    "keep_audio_days": "How long [audio and words are kept](results.md#deleting-data). If unset, for ever",
    "cache_dir": "Rendered speech, rooms and noise, which are safe to delete. If unset, in your cache folder",
    "lease_s": "How long an unresponsive worker keeps its calls",
    "calls_per_worker": "The most calls that one worker places at once. It takes fewer under load",
    "sip_address": "The IP address that a SIP or MRCPv2 agent is told to send to. If unset, the bound one",
    "sip_ports": "The local ports for SIP and RTP, such as `20000-20399`. If unset, any free ones",
    "max_calls_per_run": "The largest run that a server accepts",
}
NOT_FIELDS = {
    "TALKOVER_SECRET_NAME": "The value of `{secret.NAME}` in a matrix",
    "TALKOVER_HOSTS_FOR_SECRET_NAME": "Where the service may send that secret. If unset, loopback only",
    "TALKOVER_TOKEN": "The [token](rest.md) that a client sends, or that a server accepts without storing it",
    "TALKOVER_VOICES_DIR": "A folder of [Kokoro voices](personas.md), used before Hugging Face's",
    "HF_HOME": "Where voices and the recogniser are downloaded to. If unset, `~/.cache/huggingface`",
}


def _commands(group, path=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _commands(command, (*path, name))
        else:
            yield (*path, name), command


COMMANDS = dict(_commands(typer.main.get_command(app)))


def _default(field) -> str:
    return "" if field.default_factory or field.default is None else f"`{field.default}`"


def _table(title, heads, rows) -> list[str]:
    head, *body = (f"| {' | '.join(row)} |" for row in (heads, *rows))
    return ["", f"## {title}", "", head, "|---" * len(heads) + "|", *body]


def tables() -> str:
    usages = [
        (f"`{' '.join(path)}`", " ".join(command.help.split("\n\n")[0].split()))
        for path, command in COMMANDS.items()
    ]
    settings = [
        (f"`TALKOVER_{name.upper()}`", _default(each), MEANINGS[name]) for name, each in FIELDS.items()
    ]
    settings += [(f"`{name}`", "", meaning) for name, meaning in NOT_FIELDS.items()]
    return "\n".join(
        [
            *_table("Every command", ("Command", "What it does"), usages),
            *_table("Settings", ("Environment variable", "Default", "Meaning"), settings),
            "",
        ]
    )


if __name__ == "__main__":
    DOC.write_text(DOC.read_text("utf-8").split(MARKER)[0] + MARKER + tables(), "utf-8")
