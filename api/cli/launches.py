"""Which matrix file started a run's agent, so that a replay or a search of that run can start it too.

A database may be shared or downloaded, so no command is kept in it or taken from it. The file's path is
noted in the user's own cache, and the command is read from the file again.
"""

import os
from dataclasses import replace
from pathlib import Path

from orchestrator.plan.load import load_launch
from orchestrator.settings import Settings
from orchestrator.spec import Plan


def note_launch(settings: Settings, run_id: str, plan: Plan) -> None:
    if plan.launch:
        note = _note(settings, run_id)
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_bytes(bytes(plan.launch.file.absolute()))


def with_launch_of(settings: Settings, run_id: str, plan: Plan) -> Plan:
    """The plan with the command that the run's file has now, if this user started that run's agent here."""
    note = _note(settings, run_id)
    if note.is_file() and (file := Path(os.fsdecode(note.read_bytes()))).is_file():
        return replace(plan, launch=load_launch(file, plan.agent_name))
    return plan


def forget_launch(settings: Settings, run_id: str) -> None:
    _note(settings, run_id).unlink(missing_ok=True)


def _note(settings: Settings, run_id: str) -> Path:
    return settings.cache_dir / "launches" / run_id.encode().hex()
