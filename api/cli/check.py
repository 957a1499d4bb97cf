"""`talkover check`: one short call per route."""

from pathlib import Path
from typing import Annotated

import typer

from api.cli.output import printable


def check(file: Annotated[Path, typer.Argument(help="The matrix file.")]) -> None:
    """Place one short call per route, and tell what works and what to fix.

    Exits 0 if all is well, 1 if there is something to fix, and 3 if a route could not be tried.
    """
    from api.cli.audio import keep_here
    from orchestrator.plan.check_calls import plan_check
    from orchestrator.plan.load import load_plan
    from orchestrator.settings import Settings
    from orchestrator.store.location import open_storage
    from workers.jobs.context import open_archive, open_studio
    from workers.probe import probe_routes
    from workers.secrets import read_secrets

    plan, settings = load_plan(file), Settings()
    read_secrets(plan.secret_names)
    open_storage(settings).require_usable("TALKOVER_STORAGE_URL" if settings.storage_url else "TALKOVER_HOME")
    keep_here(settings, plan.audio, plan.audio_fields)
    untried = faulty = False
    for number, probe in enumerate(probe_routes(plan_check(plan), open_studio(settings), settings), 1):
        typer.echo(f"Route {printable(probe.route)}")
        for item, finding in probe.findings.items():
            mark = {True: "ok", False: "FIX", None: "?"}[finding.fits]
            typer.echo(f"  {mark:<4}{item:<13}{printable(finding.detail)}")
        if probe.recording:
            key = open_archive(settings).save(f"check/route-{number}", probe.recording)
            typer.echo(f"  Listen: {settings.home / key}")
        if probe.findings["reachable"].fits:
            faulty |= any(finding.fits is False for finding in probe.findings.values())
        untried |= not probe.tried
    raise typer.Exit(1 if faulty else 3 if untried else 0)
