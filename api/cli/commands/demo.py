"""`talkover demo`: the main job with no set-up, against the reference agent with a fault planted in it."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import typer

from api.cli.commands.search import isolate_here, show

# The fault that was planted is known only here, where the answer is marked.
_ECHO_KINDS = ("self-interrupted", "answered-itself")
_ISOLATE_CALLS, _TUNE_CALLS = 26, 12


def demo() -> None:
    """Meet a flaky failure, prove its cause and choose an endpointing, in at most 52 real calls.

    Exits 0 if the cause is the fault that was planted in the reference agent.
    """
    typer.echo(
        "Starting the reference agent, with its echo gate broken. The first start downloads two voices."
    )
    with reference_agent("--fault", "no-echo-gate") as await_url:
        _tour(await_url)


def _tour(await_url: Callable[[], str]) -> None:
    # These load while the agent starts.
    from rich.console import Console

    from api.cli.reports import write_reports
    from api.cli.running import run_here
    from api.views.terminal import heading, print_causes
    from orchestrator.analysis.summary.overview import read_explanation
    from orchestrator.phrasing import printable
    from orchestrator.plan.planner import plan_matrix
    from orchestrator.settings import Settings
    from workers.context import open_context

    context, console, url = open_context(Settings()), Console(), await_url()
    heading(console, "1. talkover run: some calls fail, and most do not")
    run_id = run_here(context, plan_matrix(_listening(url)), Console(stderr=True))
    with context.db.read() as connection:
        explanation = read_explanation(connection, run_id)
    print_causes(console, explanation)
    if not explanation.kinds:
        typer.echo("No call failed. `talkover explain` says how many were judged.")
        raise typer.Exit(1 if explanation.judged_calls else 3)
    with _tuning(url) as tuning:
        report = context.settings.home.resolve() / "demo.html"
        write_reports(context, run_id, {"--html": report})
        typer.echo(f"\nTo see and hear the calls, open {printable(str(report))}")
        heading(console, "2. talkover isolate: calls between a failing and a passing one prove why")
        show(isolated := isolate_here(context, run_id, 1, _ISOLATE_CALLS))
        if isolated["status"] != "finished":
            raise typer.Exit(3)
        heading(console, "3. talkover tune: how long should the agent wait for a caller who hesitates?")
        found, progress = tuning.communicate()
        typer.echo(progress + found if tuning.returncode else found, nl=False)
    if not names_the_echo(isolated):
        typer.echo("\nThe planted fault was not pinned down. See the reasons above.")
        raise typer.Exit(1 if isolated["is_decided"] else 3)
    typer.echo("\nFound it: the agent takes its own echo for the caller.")
    raise typer.Exit(3 if tuning.returncode else 0)


def names_the_echo(isolated: Mapping[str, Any]) -> bool:
    """Whether the agent was shown to interrupt itself when it has an echo, and not when it has none."""
    return any(
        cause["failure_kind"] in _ECHO_KINDS and cause["factors"].get("echo_loss_db", [None]) != [None]
        for cause in isolated["causes"]
    )


def _listening(url: str) -> dict[str, object]:
    scenario = {
        "name": "hears-greeting",
        "check": "completes",
        "steps": [{"do": "listen", "prompt": "greeting"}],
    }
    axes = {"scenario": scenario, "preset": ["clean", "office", "speakerphone"]}
    # The trace gives the words of the prompts that are cut, so no recogniser need be downloaded.
    return _matrix(url, axes, {"trace_url": "{trace_url}"}, greets=True, max_call_s=17) | {"repeats": 4}


def _hesitating(url: str) -> dict[str, object]:
    axes = {"scenario": "hesitation", "endpointing_ms": [100, 300, 900]}
    return _matrix(url, axes, {"endpointing_ms": "{endpointing_ms}"}, greets=False, max_call_s=13)


def _matrix(
    url: str, axes: Mapping[str, object], parameters: Mapping[str, str], *, greets: bool, max_call_s: int
) -> dict[str, object]:
    """The calls are short, so that the demo is."""
    # Recognising every word of so many calls would take more than the agent's one core.
    sent = {**parameters, "greets": greets, "understands": False}
    agent = {
        "name": "reference-agent",
        "max_concurrent_calls": 12,
        "dialogue": {"greets": greets, "ask_for_long_answer": "What can you do for me?"},
        "routes": {"phone": {"protocol": "twilio", "url": url, "parameters": sent}},
    }
    return {"name": "demo", "seed": 1, "agent": agent, "matrix": axes, "limits": {"max_call_s": max_call_s}}


@contextmanager
def _tuning(url: str) -> Iterator[subprocess.Popen[str]]:
    """It needs nothing from `isolate`, so the two run side by side, and its output is shown afterwards."""
    with TemporaryDirectory() as folder:
        (matrix := Path(folder, "tune.json")).write_text(json.dumps(_hesitating(url)))
        arguments = "tune", str(matrix), "--calls", str(_TUNE_CALLS)
        # With no session of its own, Ctrl-C would signal it twice, and it would end without hanging up.
        with _talkover(*arguments, stderr=subprocess.PIPE, start_new_session=True) as process:
            yield process


@contextmanager
def reference_agent(*options: str) -> Iterator[Callable[[], str]]:
    """Starts `talkover agent`, and gives a function that waits for its URL."""

    def await_url() -> str:
        if ready := process.stdout.readline() if process.stdout else "":
            return ready.split()[-1]
        raise typer.Exit(process.wait() or 3)  # It has said why.

    with _talkover("agent", "--port", "0", *options) as process:
        yield await_url


@contextmanager
def _talkover(*arguments: str, **options: Any) -> Iterator[subprocess.Popen[str]]:
    command = [sys.executable, "-P", "-m", "api.cli", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            if process.returncode is None:
                process.terminate()
                process.communicate()  # It may still print as it hangs up.
