"""`talkover score`: find and judge the overlaps in recordings of real calls."""

from __future__ import annotations

import json
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from api.cli.output import require_writable, write_to, writing
from api.cli.reports import JsonFile
from orchestrator.errors import InputError, Problem
from orchestrator.phrasing import printable

if TYPE_CHECKING:
    from orchestrator.plan.inputs.call_metadata import CallMetadata
    from scenarios.script.model import Limits
    from workers.recorded.batch import Scored
    from workers.recorded.sources import Source

_MAX_FILES = 10_000
_OVERLAPS_SHOWN = 20


def score(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="Two-channel recordings, a file for each leg, or folders."),
    ],
    caller_channel: Annotated[int, typer.Option(min=0, max=1, help="0 is the left channel.")] = 0,
    metadata: Annotated[
        Path | None, typer.Option(metavar="CSV", help="A row for each recording, named in its `file` column.")
    ] = None,
    agent: Annotated[str, typer.Option(metavar="NAME", help="The agent's name in the store.")] = "recorded",
    gate: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Take `limits` and `gate` from it, and exit by the gate."),
    ] = None,
    save_overlaps: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write each overlap there as a scenario to replay.")
    ] = None,
    no_copy: Annotated[
        bool, typer.Option("--no-copy", help="Store the results, and keep none of the audio.")
    ] = False,
    db: Annotated[
        str | None, typer.Option("--db", metavar="URL", help="The database, if not the usual one.")
    ] = None,
    json_file: JsonFile = None,
) -> None:
    """Find where callers talked over the agent in real calls, and how soon it stopped.

    Exits 2 if a file was refused; the rest are still scored. With --gate, 1 if it fails and 3 if undecided.
    """
    files = _checked(files, json_file, save_overlaps, metadata, gate)

    from rich.console import Console

    from api.views.terminal import print_summary
    from orchestrator.analysis.gate.rules import judge_run
    from orchestrator.plan.document.validation import validate
    from orchestrator.plan.inputs.call_metadata import CallMetadata, read_metadata
    from orchestrator.plan.load import load_gate
    from orchestrator.plan.matrix.schema import AgentSection
    from orchestrator.settings import Settings
    from orchestrator.store.real_calls import store_real_calls
    from workers.context import open_context
    from workers.recorded.batch import keep_audio
    from workers.recorded.sources import find_calls

    validate(AgentSection, {"name": agent, "routes": {"none": None}}, "--agent")
    limits, rules = load_gate(gate)
    found = find_calls(files, caller_channel)
    aliases = {call.path: call.aliases for call in found.calls}
    rows = read_metadata(metadata, list(aliases), aliases) if metadata else [CallMetadata()] * len(aliases)
    context = open_context(Settings(database_url=db) if db else Settings())
    for copy in found.copies:
        typer.echo(printable(f"{copy}: passed over, as another mix of a call that is scored"))
    scored, refused = _score_all(found.calls, rows, limits, caller_channel)
    refused += found.refused
    if not scored:
        raise InputError(*refused)
    calls = [each.call for each in scored]
    run_id, call_ids = store_real_calls(context.db, calls, agent=agent, limits=limits, gate=rules)
    verdict = judge_run(context.db, run_id)
    if json_file:
        report = {
            "run_id": run_id,
            "gate": {"status": verdict.status, "reasons": verdict.reasons},
            "recordings": list(map(_as_json, scored, call_ids)),
            "refused": [{"file": each.file, "reason": each.cause} for each in refused],
        }
        with writing(json_file, "--json") as stream:
            stream.write(json.dumps(report, indent=2).encode() + b"\n")
    if not no_copy:
        for each, call_id in zip(scored, call_ids, strict=True):
            keep_audio(context.db, context.archive, run_id, call_id, each)
    if save_overlaps:
        _save_overlaps(scored, save_overlaps)
    typer.echo()
    print_summary(context.db, run_id, Console())
    if refused:
        raise InputError(*refused)
    raise typer.Exit(verdict.exit_code if gate else 0)


def _checked(
    files: list[Path], json_file: Path | None, folder: Path | None, *read: Path | None
) -> list[Path]:
    """Each file once, as overlapping patterns would count a call twice."""
    files = [file for given in files for file in (_in_folder(given) if given.is_dir() else [given])]
    unique = {file.absolute(): file for file in files}
    if len(unique) > _MAX_FILES:
        raise InputError(Problem("FILE", f"there are more than {_MAX_FILES:,}", "score them in batches"))
    if json_file:
        require_writable(json_file, "--json")
        if json_file.resolve() in {file.resolve() for file in (*files, *read) if file}:
            raise InputError(Problem("--json", f"{json_file} is one of the inputs", "name another file"))
    if folder:
        require_writable(folder / "overlap.yaml", "--save-overlaps")
    return list(unique.values())


def _in_folder(folder: Path) -> list[Path]:
    from workers.recorded.sources import files_in

    try:
        files = list(islice(files_in(folder), _MAX_FILES + 1))
    except OSError as error:
        cause = f"it cannot be read: {error.strerror}"
        raise InputError(Problem("", cause, "mend its rights", printable(str(error.filename)))) from None
    if not files:
        fix = "name a folder of WAV, FLAC, MP3, OGG, M4A or WebM files, or the files themselves"
        raise InputError(Problem("", "the folder holds no recording", fix, printable(str(folder))))
    return files


def _score_all(
    calls: list[Source], rows: list[CallMetadata], limits: Limits, caller_channel: int
) -> tuple[list[Scored], list[Problem]]:
    from orchestrator.plan.inputs.blobs import BadAudio
    from workers.recorded.batch import score_file

    scored, refused = [], []
    for call, row in zip(calls, rows, strict=True):
        file = call.path
        try:
            scored.append(
                score_file(file, row, limits, caller_channel=caller_channel, agent_leg=call.agent_leg)
            )
        except BadAudio as error:
            refused.append(Problem("", f"it {error.cause}", error.fix, printable(str(file))))
        else:
            _print(scored[-1])
    return scored, refused


def _print(scored: Scored) -> None:
    scoring = scored.call.scoring
    name = f"{scored.path} with {scored.agent_leg}" if scored.agent_leg else scored.path
    typer.echo(printable(f"{name}: {scoring.outcome}{'' if scoring.verdicts else f', as {scoring.reason}'}"))
    verdicts = sorted(scoring.verdicts, key=lambda verdict: verdict.start_ms)
    for each in verdicts[:_OVERLAPS_SHOWN]:
        if each.check == "echo":
            typer.echo(f"  echo: {each.reason}")
            continue
        is_untold = each.outcome == "inconclusive" and each.value is not None
        stop = f" (silent after {each.value:.0f} ms)" if is_untold else ""
        typer.echo(
            f"  at {each.start_ms / 1000:.2f} s, {each.failure_kind or each.outcome}: {each.reason}{stop}"
        )
    if len(verdicts) > _OVERLAPS_SHOWN:
        typer.echo(f"  and {len(verdicts) - _OVERLAPS_SHOWN} more, in the check_results view")


def _as_json(scored: Scored, call_id: str) -> dict[str, object]:
    measured, scoring = scored.measured, scored.call.scoring
    return {
        "file": scored.call.file,
        "agent_file": scored.agent_leg and printable(str(scored.agent_leg)),
        "call_id": call_id,
        "duration_ms": measured.duration_ms,
        "outcome": scoring.outcome,
        "failure_kind": scoring.failure_kind,
        "reason": scoring.reason,
        "overlaps": [
            {
                "onset_ms": overlap.onset_ms,
                "stop_ms": overlap.stop_ms,
                "offset_ms": overlap.offset_ms,
                "outcome": overlap.verdict.outcome,
                "failure_kind": overlap.verdict.failure_kind,
                "reason": overlap.verdict.reason,
            }
            for overlap in measured.overlaps
        ],
        "stops_without_caller_ms": measured.unprompted_stops_ms,
        "echo": measured.echo and {"loss_db": measured.echo.loss_db, "delay_ms": measured.echo.delay_ms},
    }


def _save_overlaps(scored: list[Scored], folder: Path) -> None:
    from orchestrator.phrasing import counted
    from orchestrator.plan.inputs.blobs import BadAudio
    from workers.recorded.batch import scenario_files

    for each in scored:
        try:
            for files in scenario_files(each):
                for name, content in files.items():
                    # One that is there already may have been edited.
                    if not (folder / name).exists():
                        write_to(str((folder / name).absolute()), "--save-overlaps", [content])
        except BadAudio as error:
            raise InputError(Problem("", f"it {error.cause}", error.fix, printable(str(each.path)))) from None
    count = sum(len(each.measured.overlaps) for each in scored)
    typer.echo(printable(f"{counted(count, 'overlap')} saved in {folder}, to name under matrix.scenario."))
