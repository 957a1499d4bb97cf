"""Users' audio, which a matrix then names by reference."""

import unicodedata
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import PurePosixPath
from tempfile import TemporaryFile
from typing import IO, Annotated

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from pydantic import BaseModel, Field

from api.rest.openapi import takes_file
from api.rest.requests import Context, Lanes, NotFound, Refused
from orchestrator.errors import Problem
from orchestrator.plan.inputs.blobs import MAX_AUDIO_BYTES, MAX_BLOB_BYTES, BadAudio, pack, sha256_of, unpack
from orchestrator.problems import refusal, shown
from orchestrator.store.files.audio import keep_audio, read_audio
from orchestrator.store.files.storage import Storage, StorageUnavailable, open_storage
from presets.model import reference_to

router = APIRouter(prefix="/v1/audio", tags=["audio"])

_Digest = Annotated[str, Path(pattern="^[0-9a-f]{64}$", description="What follows # in a reference.")]
_Name = Query(min_length=1, max_length=200, description="The file's name, which results show.")
_TOO_LARGE = f"larger than {MAX_AUDIO_BYTES // 10**6} MB"
_UPLOAD = takes_file(f"The audio is {_TOO_LARGE}.")


class Audio(BaseModel):
    reference: str = Field(description="Write it for `noise` or `room`, where a local matrix has a path.")


async def _upload(request: Request) -> AsyncIterator[IO[bytes]]:
    """On disk, so that uploads which are slow or waiting their turn hold no memory."""
    limit_bytes = MAX_BLOB_BYTES if request.method == "PUT" else MAX_AUDIO_BYTES
    too_large = Refused(HTTPStatus(413), Problem("body", f"the audio is {_TOO_LARGE}", "send less"))
    if int(request.headers.get("content-length", 0)) > limit_bytes:
        raise too_large
    with _storing(), TemporaryFile() as file:
        async for chunk in request.stream():
            if file.tell() + len(chunk) > limit_bytes:
                raise too_large
            file.write(chunk)
        file.seek(0)
        yield file


_Upload = Annotated[IO[bytes], Depends(_upload, scope="function")]


@router.post("", status_code=201, **_UPLOAD)
async def add_audio(context: Context, lanes: Lanes, name: Annotated[str, _Name], body: _Upload) -> Audio:
    """Keeps one WAV, FLAC, MP3 or OGG file, sent as the body. The same file gives the same reference."""
    path = PurePosixPath(name)

    def add() -> str:
        blob = pack({unicodedata.normalize("NFC", path.stem): body.read()})
        return _keep(open_storage(context.settings), blob)

    return Audio(reference=reference_to(path.name, await lanes.audio.run(add)))


@router.put("/{sha256}", status_code=204, **_UPLOAD)
async def put_audio(context: Context, lanes: Lanes, sha256: _Digest, body: _Upload) -> None:
    """Keeps a file or a folder as the command line packs it."""

    def put() -> None:
        blob = body.read()
        if sha256_of(blob) != sha256:
            fix = "send it again, or send a plain audio file with POST /v1/audio"
            raise refusal("sha256", "this is not the SHA-256 of the body", fix)
        _keep(open_storage(context.settings), blob)

    await lanes.audio.run(put)


@router.head("/{sha256}", response_class=Response)
async def find_audio(context: Context, lanes: Lanes, sha256: _Digest) -> None:
    """Whether the server has it whole, and so whether to upload it. Needs a write token."""
    with _storing():
        if not await lanes.audio.run(lambda: bool(read_audio(open_storage(context.settings), sha256))):
            raise NotFound(Problem("sha256", "the server has no such audio", "upload it"))


def _keep(storage: Storage, blob: bytes) -> str:
    from orchestrator.plan.inputs.decoding import faults

    try:
        files = unpack(blob)
    except BadAudio as error:
        raise refusal("body", f"the audio {error.cause}", error.fix) from None
    for stem, fault in faults(files):
        raise refusal("body", f"{shown(stem)} {fault.cause}", fault.fix)
    keep_audio(storage, {(digest := sha256_of(blob)): blob})
    return digest


@contextmanager
def _storing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageUnavailable(str(error)) from error
