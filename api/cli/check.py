"""`talkover check`: three calls on each route, and what they show."""

from pathlib import Path
from typing import Annotated

import typer

from api.cli.output import printable


def check(file: Annotated[Path, typer.Argument(help="The matrix file.")]) -> None:
    """Place three calls per route, and tell how the agent behaves, what works and what to fix.

    Exits 0 if all is well, 1 if there is something to fix, and 3 if a route could not be tried.
    """
    from api.cli.audio import keep_here
    from orchestrator.analysis.profiles import describe_profile
    from orchestrator.plan.check_calls import plan_check
    from orchestrator.plan.load import load_plan
    from orchestrator.settings import Settings
    from orchestrator.store.columns import without_queries
    from orchestrator.store.location import open_storage
    from workers.jobs.context import open_archive, open_studio
    from workers.probe import probe_routes
    from workers.secrets import read_secrets

    plan, settings = load_plan(file), Settings()
    read_secrets(plan.secret_names)
    open_storage(settings).require_usable("TALKOVER_STORAGE_URL" if settings.storage_url else "TALKOVER_HOME")
    keep_here(settings, plan.audio, plan.audio_fields)
    untried = faulty = False
    probes = probe_routes(
        plan_check(plan), plan.max_concurrent_calls, open_studio(settings), settings, plan.max_calls_per_s
    )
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
    raise typer.Exit(1 if faulty else 3 if untried else 0)
