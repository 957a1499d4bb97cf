"""`talkover demo`: the main job with no set-up, against the reference agent with a fault planted in it."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from orchestrator.analysis.causes import Explanation

# The fault that was planted is known only here, where the answer is marked.
_ECHO_KINDS = ("self-interrupted", "answered-itself")
_ECHO_LOSS = {"echo_loss_db", "residual_echo_loss_db"}


def demo() -> None:
    """Find a planted echo fault in the reference agent, with 48 real calls. Exits 0 if it is found."""
    from rich.console import Console

    from api.cli.reports import write_reports
    from api.cli.running import run_here
    from api.views.terminal import print_summary
    from orchestrator.phrasing import printable
    from orchestrator.plan.planner import plan_matrix
    from orchestrator.settings import Settings
    from workers.context import open_context

    context = open_context(Settings())
    typer.echo(
        "Starting the reference agent, with its echo gate broken. The first start downloads two voices."
    )
    with reference_agent("--fault", "no-echo-gate") as url:
        run_id = run_here(context, plan_matrix(_matrix(url)), Console(stderr=True))
    explanation = print_summary(context.db, run_id, Console())
    report = context.settings.home.resolve() / "demo.html"
    write_reports(context, run_id, {"--html": report})
    typer.echo(f"\nTo see and hear the calls, open {printable(str(report))}")
    if not names_the_echo(explanation):
        typer.echo("\nThe planted fault was not pinned down. See the reasons above.")
        raise typer.Exit(1 if explanation.judged_calls else 3)
    typer.echo("\nFound it: the agent takes its own echo for the caller, so the gate rightly fails.")
    typer.echo("Run `talkover explain` to see the cause again.")


def names_the_echo(explanation: "Explanation") -> bool:
    """Whether the strongest cause of self-interruption is loud echo. A preset that has echo will not do."""
    from orchestrator.analysis.causes import Range

    factors = next((cause.factors for cause in explanation.causes if cause.failure_kind in _ECHO_KINDS), {})
    losses = [factors[name] for name in factors.keys() & _ECHO_LOSS]
    return any(isinstance(loss, Range) and loss.min is None and not loss.or_null for loss in losses)


def _matrix(url: str) -> dict[str, object]:
    # Recognising every word of so many calls would take more than the agent's one core.
    parameters = {"bargeintype": "{bargeintype}", "endpointing_ms": "{endpointing_ms}", "understands": False}
    others = ["impatient", "brisk", "forceful"]
    return {
        "name": "demo",
        "seed": 1,
        "agent": {
            "name": "reference-agent",
            "max_concurrent_calls": 17,
            "dialogue": {"hotwords": ["operator"], "ask_for_long_answer": "What can you do for me?"},
            "routes": {"phone": {"protocol": "twilio", "url": url, "parameters": parameters}},
        },
        "matrix": {
            "scenario": ["interrupt", "silent-caller"],
            "persona": ["calm", *others],
            "preset": ["clean", "office", "speakerphone", "car"],
            "bargeintype": ["speech", "hotword"],
            "endpointing_ms": [400, 800],
            # More callers tell more about a cause than more settings on the same audio do.
            "exclude": [
                {"persona": others, "bargeintype": "hotword"},
                {"persona": others, "endpointing_ms": 400},
                {"bargeintype": "hotword", "endpointing_ms": 400},
            ],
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
