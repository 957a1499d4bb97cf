"""Puts the user's audio where calls will be rendered from."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from orchestrator.errors import InputError, Problem

if TYPE_CHECKING:
    from api.cli.client import Client
    from orchestrator.settings import Settings


def keep_here(settings: "Settings", audio: Mapping[str, bytes], needed: Mapping[str, str]) -> None:
    """`needed` are a plan's references. One that the matrix gave as such must have been kept before."""
    from orchestrator.store.files.audio import keep_audio, missing_audio
    from orchestrator.store.files.storage import open_storage

    storage = open_storage(settings)
    try:
        keep_audio(storage, audio)
        problems = missing_audio(storage, needed, "name the file itself, and not its reference")
    except OSError as error:
        field = "TALKOVER_STORAGE_URL" if settings.storage_url else "TALKOVER_HOME"
        problems = [Problem(field, f"cannot keep audio there: {error}", "name a place that you can write to")]
    if problems:
        raise InputError(*problems)


def upload(client: "Client", audio: Mapping[str, bytes]) -> None:
    """Sends the cases, and the audio that the server lacks."""
    from orchestrator.plan.inputs.cases import is_case_blob

    for digest, blob in audio.items():
        if is_case_blob(blob):
            client.request("POST", "/v1/cases", params={"name": "cases.jsonl"}, content=blob)
            continue
        try:
            client.request("HEAD", f"/v1/audio/{digest}")
        except InputError:
            # An answer to HEAD has no body. If it meant more than "not here", this one will say what.
            client.request("PUT", f"/v1/audio/{digest}", content=blob)
