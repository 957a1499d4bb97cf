"""`talkover delete`: remove a run with its audio and words."""

from typing import Annotated
from urllib.parse import quote

import typer

from api.cli.options import Db, require_one_place, settings_for
from api.cli.output import printable
from orchestrator.errors import InputError, Problem


def delete(
    run: Annotated[str, typer.Argument(help="A run's id, latest or latest:LABEL=VALUE.")],
    db: Db = None,
    server: Annotated[str | None, typer.Option(metavar="URL", help="Delete it on this server.")] = None,
    force: Annotated[
        bool,
        typer.Option("--force", help="Cancel it if it has not ended, and go on if its audio is not here."),
    ] = False,
) -> None:
    """Remove a run for good: its results, recordings, words, replays and own uploads."""
    require_one_place(server, db)
    for run_id in _here(run, db, force) if server is None else _on_server(run, server, force):
        typer.echo(printable(f"Deleted run {run_id}"))


def _on_server(ref: str, server: str, force: bool) -> list[str]:
    from api.cli.client import Client

    client = Client(server)
    run_id = client.request("GET", f"/v1/runs/{quote(ref)}").json()["id"]
    if force:
        client.request("POST", f"/v1/runs/{run_id}/cancel")
    client.request("DELETE", f"/v1/runs/{run_id}")
    return [run_id]


def _here(ref: str, db: str | None, force: bool) -> list[str]:
    from contextlib import closing

    from orchestrator.store.location import open_storage
    from orchestrator.store.retention import any_recording, is_going, with_replays
    from orchestrator.store.runs import cancel_run, find_run
    from workers.housekeeping.retention import delete_run
    from workers.jobs.context import open_context

    context = open_context(settings_for(db))
    field = "TALKOVER_STORAGE_URL" if context.settings.storage_url else "TALKOVER_HOME"
    with closing(context.db):
        run_id = find_run(context.db, ref).id
        try:
            for each in with_replays(context.db, run_id):
                if force:
                    cancel_run(context.db, each)
                elif is_going(context.db, each):
                    raise InputError(Problem("RUN", f"run {each} has not ended", "add --force to cancel it"))
                elif (key := any_recording(context.db, each)) and not open_storage(context.settings).has(key):
                    cause = f"the recordings of run {each} are not there, and would be left behind"
                    raise InputError(Problem(field, cause, "set it as the run had it, or add --force"))
            return delete_run(context, run_id)
        except OSError as error:
            cause = f"the run's files cannot be removed, so it is still listed: {error}"
            raise InputError(Problem(field, cause, "mend that, and delete it again with --force")) from None
