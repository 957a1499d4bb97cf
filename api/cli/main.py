"""The `talkover` command. Commands import what is heavy only when they run, so that help is quick."""

import sys
import traceback

import typer

from api.cli import schedule, token
from api.cli.agent import agent
from api.cli.check import check
from api.cli.compare import compare
from api.cli.delete import delete
from api.cli.demo import demo
from api.cli.errors import ServerError
from api.cli.explain import explain
from api.cli.library import personas, presets, scenarios
from api.cli.margin import margin
from api.cli.migrate import migrate
from api.cli.misheard import misheard
from api.cli.planning import plan
from api.cli.render import render
from api.cli.replay import replay
from api.cli.rescore import rescore
from api.cli.run import run
from api.cli.score import score
from api.cli.serve import serve
from api.cli.sql import sql
from api.cli.starter import init, schema
from api.cli.worker import worker
from orchestrator.errors import InputError

BAD_INPUT, UNDECIDED = 2, 3

app = typer.Typer(
    help="Test how a voice agent handles callers who talk over it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    *(demo, init, check, plan, run, explain, compare, margin, replay, rescore, score, misheard, sql, render),
    *(delete, scenarios, personas, presets, schema, agent, serve, worker, migrate),
):
    app.command()(command)
app.add_typer(schedule.app, name="schedule")
app.add_typer(token.app, name="token")


def main() -> None:
    try:
        app()
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(BAD_INPUT)
    except ServerError as error:
        print(error, file=sys.stderr)
        sys.exit(UNDECIDED)
    except Exception as error:
        from orchestrator.store import room

        if room.is_disk_full(error):
            print(f"Stopped: {room.FULL}. Fix: {room.FIX}", file=sys.stderr)
        else:
            traceback.print_exc()
        sys.exit(UNDECIDED)  # Python's own code would be 1, which blames the agent.
