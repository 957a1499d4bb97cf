"""The `talkover` command. Commands import what is heavy only when they run, so that help is quick."""

import sys

import typer

from api.cli.agent import agent
from api.cli.check import check
from api.cli.demo import demo
from api.cli.planning import init, plan
from api.cli.render import render
from api.cli.run import run
from api.cli.sql import sql
from orchestrator.errors import InputError

BAD_INPUT = 2

app = typer.Typer(
    help="Test how a voice agent handles callers who talk over it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (demo, init, check, plan, run, sql, render, agent):
    app.command()(command)


def main() -> None:
    try:
        app()
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(BAD_INPUT)
