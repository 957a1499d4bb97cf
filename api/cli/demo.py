"""`talkover demo`: the main job with no set-up, against the reference agent with a fault planted in it."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

_QUERY = """\
SELECT preset, echo_loss_db, count(*) AS calls,
       count(CASE WHEN failure_kind = 'self-interrupted' THEN 1 END) AS self_interrupted
FROM call_results WHERE run_id = '{run_id}' GROUP BY 1, 2 ORDER BY 4 DESC, 1"""


def demo() -> None:
    """Find a planted echo fault in the reference agent, with 64 real calls. Exits 0 if it is found."""
    from rich.console import Console

    from api.cli.running import run_here
    from api.cli.summary import print_summary
    from orchestrator.plan.planner import plan_matrix
    from orchestrator.settings import Settings
    from orchestrator.store.readonly import read_only
    from workers.jobs.context import open_context

    context = open_context(Settings())
    typer.echo(
        "Starting the reference agent, with its echo gate broken. The first start downloads two voices."
    )
    with reference_agent("--fault", "no-echo-gate") as url:
        run_id = run_here(context, plan_matrix(_matrix(url)), Console(stderr=True))
    print_summary(context.db, run_id, Console())
    query = _QUERY.format(run_id=run_id)
    with read_only(context.settings.database, query) as result:
        rows = list(result.rows)
    typer.echo("\nWhere did the agent interrupt itself?")
    for preset, echo_loss_db, calls, hits in rows:
        echo = "no echo" if echo_loss_db is None else f"echo {echo_loss_db:g} dB down"
        typer.echo(f"  {preset:<14}{echo:<18}{hits:>2} of {calls} calls")
    under_echo = {echo_loss_db is not None for _, echo_loss_db, _, hits in rows if hits}
    if under_echo != {True}:
        typer.echo("\nThe planted fault was not pinned down. See the reasons above.")
        raise typer.Exit(1 if under_echo else 3)
    typer.echo("\nFound it: the agent takes its own echo for the caller, so the gate rightly fails.")
    typer.echo(f'Ask the database yourself:\n\ntalkover sql "{query}"')


def _matrix(url: str) -> dict[str, object]:
    parameters = {"bargeintype": "{bargeintype}", "endpointing_ms": "{endpointing_ms}"}
    return {
        "name": "demo",
        "agent": {
            "name": "reference-agent",
            "max_concurrent_calls": 33,
            "dialogue": {"hotwords": ["operator"]},
            "routes": {"phone": {"protocol": "twilio", "url": url, "parameters": parameters}},
        },
        "matrix": {
            "scenario": ["interrupt", "silent-caller"],
            "persona": ["calm", "impatient"],
            "preset": ["clean", "office", "speakerphone", "car"],
            "bargeintype": ["speech", "hotword"],
            "endpointing_ms": [400, 800],
        },
    }


@contextmanager
def reference_agent(*options: str) -> Iterator[str]:
    """Runs `talkover agent` in a process of its own, and gives its URL."""
    command = [sys.executable, "-P", "-m", "api.cli", "agent", "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            ready = process.stdout.readline() if process.stdout else ""
            if not ready:
                raise typer.Exit(process.wait() or 3)  # It has said why.
            yield ready.split()[-1]
        finally:
            process.terminate()
