"""`talkover schedule`: run a matrix at set times, on a server or straight on its database."""

import re
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import typer

from api.cli.options import Db, ServerError, require_one_place, settings_for
from api.cli.uploads import keep_here, upload
from orchestrator.errors import InputError, Problem
from orchestrator.phrasing import printable

app = typer.Typer(help="Run a matrix at set times.", no_args_is_help=True)

Row = dict[str, Any]
Server = Annotated[
    str | None, typer.Option(metavar="URL", help="The server, with the token in TALKOVER_TOKEN.")
]
Id = Annotated[str, typer.Argument(metavar="ID", help="As `talkover schedule list` shows it.")]


@app.command()
def create(
    file: Annotated[Path, typer.Argument(help="The matrix file. Later edits do not reach the schedule.")],
    cron: Annotated[str, typer.Option(metavar="EXPR", help="Five fields, such as '0 2 * * MON-FRI'.")],
    timezone: Annotated[
        str, typer.Option(metavar="ZONE", help="An IANA zone, such as Europe/Berlin.")
    ] = "UTC",
    name: Annotated[str | None, typer.Option(help="The matrix's name, unless given.")] = None,
    server: Server = None,
    db: Db = None,
) -> None:
    """Run a matrix at every tick of a cron expression."""
    from orchestrator.plan.document.values import plain
    from orchestrator.plan.load import load_for_server

    audio: dict[str, bytes] = {}
    matrix, locate = load_for_server(file, audio)
    place = _place(server, db)
    place.keep(audio)
    try:
        made = place.create(plain({"name": name, "cron": cron, "timezone": timezone, "matrix": matrix}))
    except InputError as error:
        raise InputError(*(_as_typed(problem, locate) for problem in error.problems)) from None
    _say(made, place)


@app.command("list")
def list_(server: Server = None, db: Db = None) -> None:
    """Show the schedules, oldest first."""
    from rich.cells import cell_len

    rows = list(_place(server, db).all())
    table = [["id", "name", "cron", "timezone", "next", "last run"]]
    for row in rows:
        cells = (row["id"], row["name"], row["cron"], row["timezone"], _next(row), row["last_run_id"] or "-")
        table.append([*map(printable, cells)])
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for line in table:
        typer.echo("  ".join(c + " " * (w - cell_len(c)) for c, w in zip(line, widths, strict=True)).rstrip())
    for row in rows:
        for problem in (row["last_error"] or "").splitlines():
            typer.echo(printable(f"{row['id']} started no run at its last tick: {problem}"))


@app.command()
def pause(schedule_id: Id, server: Server = None, db: Db = None) -> None:
    """Start no more runs. Those already started go on."""
    place = _place(server, db)
    _say(place.set_paused(_checked(schedule_id), True), place)


@app.command()
def resume(schedule_id: Id, server: Server = None, db: Db = None) -> None:
    """Go on from the next tick. Nothing is run for the time that it was paused."""
    place = _place(server, db)
    _say(place.set_paused(_checked(schedule_id), False), place)


@app.command()
def delete(schedule_id: Id, server: Server = None, db: Db = None) -> None:
    """Delete a schedule. Its runs are kept."""
    _place(server, db).delete(_checked(schedule_id))
    typer.echo(f"Schedule {schedule_id} is deleted.")


class _OnServer:
    def __init__(self, url: str) -> None:
        from api.cli.client import Client

        self._client = Client(url)

    def keep(self, audio: dict[str, bytes]) -> None:
        upload(self._client, audio)

    def create(self, request: object) -> Row:
        return self._json("POST", "", json=request)

    def all(self) -> Iterator[Row]:
        page = self._json("GET", "")
        yield from page["items"]
        while page["next"]:
            page = self._json("GET", "", params={"after": page["next"]})
            yield from page["items"]

    def set_paused(self, schedule_id: str, paused: bool) -> Row:
        return self._json("PATCH", f"/{schedule_id}", json={"paused": paused})

    def delete(self, schedule_id: str) -> None:
        self._client.request("DELETE", f"/v1/schedules/{schedule_id}")

    def _json(self, method: str, path: str, **options: Any) -> Row:
        try:
            return dict(self._client.request(method, f"/v1/schedules{path}", **options).json())
        except ValueError:
            raise ServerError(
                f"{self._client.url} did not answer as talkover does. Fix: check --server"
            ) from None


class _OnDatabase:
    def __init__(self, url: str | None) -> None:
        from orchestrator.store.db.database import open_database

        self._settings = settings_for(url)
        self._db = open_database(self._settings.database)

    def keep(self, audio: dict[str, bytes]) -> None:
        keep_here(self._settings, audio, {})

    def create(self, request: object) -> Row:
        from orchestrator.service.submit import create_schedule

        return asdict(create_schedule(self._db, self._settings, request))

    def all(self) -> Iterator[Row]:
        from orchestrator.store.service.schedules import list_schedules

        return map(asdict, list_schedules(self._db))

    def set_paused(self, schedule_id: str, paused: bool) -> Row:
        from orchestrator.store.service.schedules import change_schedule

        return asdict(change_schedule(self._db, schedule_id, paused=paused))

    def delete(self, schedule_id: str) -> None:
        from orchestrator.store.service.schedules import delete_schedule

        delete_schedule(self._db, schedule_id)


def _place(server: str | None, db: str | None) -> _OnServer | _OnDatabase:
    require_one_place(server, db)
    return _OnDatabase(db) if server is None else _OnServer(server)


def _checked(schedule_id: str) -> str:
    """An id goes into a URL, where `..` or `?` would name something else."""
    if not re.fullmatch("[0-9a-z]{1,64}", schedule_id):
        cause = f"there is no schedule {schedule_id[:80]!r}"
        raise InputError(Problem("id", cause, "take an id from `talkover schedule list`"))
    return schedule_id


def _as_typed(problem: Problem, locate: Callable[[InputError], InputError]) -> Problem:
    """Points at the option or the line that the user wrote, not at the request's field."""
    if problem.field in ("name", "cron", "timezone"):
        return replace(problem, field=f"--{problem.field}")
    top, _, below = problem.field.partition(".")
    return locate(InputError(replace(problem, field=below))).problems[0] if top == "matrix" else problem


def _next(row: Row) -> str:
    if row["paused"]:
        return "paused"
    local = datetime.fromisoformat(str(row["next_at"])).astimezone(ZoneInfo(row["timezone"]))
    return f"{local:%Y-%m-%d %H:%M %Z}"


def _say(row: Row, place: _OnServer | _OnDatabase) -> None:
    state = "is paused" if row["paused"] else f"next runs at {_next(row)}"
    typer.echo(printable(f"Schedule {row['id']} ({row['name']}) {state}."))
    if isinstance(place, _OnDatabase) and not row["paused"]:
        typer.echo("It fires only while `talkover serve` is running on this database.")
