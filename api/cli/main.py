"""The `talkover` command. Commands import what is heavy only when they run, so that help is quick."""

import sys
import traceback

import typer

from api.cli.commands import schedule, service
from api.cli.commands.agent import agent
from api.cli.commands.demo import demo
from api.cli.commands.library import personas, presets, render, scenarios
from api.cli.commands.matrix import check, init, plan, schema
from api.cli.commands.results import compare, explain, misheard, sql
from api.cli.commands.run import run
from api.cli.commands.score import score
from api.cli.commands.search import isolate, margin, tune
from api.cli.commands.service import migrate, serve, worker
from api.cli.commands.stored import delete, replay, rescore
from api.cli.options import ServerError
from orchestrator.errors import AgentDown, InputError

BAD_INPUT, UNDECIDED = 2, 3

app = typer.Typer(
    help="Test how a voice agent handles callers who talk over it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    *(demo, init, check, plan, run, explain, isolate, tune, margin, compare, replay, rescore, score),
    *(misheard, sql, render, delete, scenarios, personas, presets, schema, agent, serve, worker, migrate),
):
    app.command()(command)
app.add_typer(schedule.app, name="schedule")
app.add_typer(service.app, name="token")


def main() -> None:
    try:
        app()
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(BAD_INPUT)
    except (ServerError, AgentDown) as error:
        print(error, file=sys.stderr)
        sys.exit(UNDECIDED)
    except Exception as error:
        from orchestrator.store.files import storage

        if storage.is_disk_full(error):
            print(f"Stopped: {storage.FULL}. Fix: {storage.FIX}", file=sys.stderr)
        else:
            traceback.print_exc()
        sys.exit(UNDECIDED)  # Python's own code would be 1, which blames the agent.
