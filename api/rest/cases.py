"""Files of text cases, which a matrix then names by reference."""

from http import HTTPStatus
from pathlib import PurePosixPath
from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, Field

from api.rest.openapi import takes_file
from api.rest.requests import Context, Lanes, Refused
from orchestrator.errors import Problem
from orchestrator.plan.inputs.blobs import sha256_of
from orchestrator.plan.inputs.cases import MAX_CASE_BYTES, as_json_lines, read_cases
from orchestrator.store.files.audio import keep_audio
from orchestrator.store.files.storage import StorageUnavailable, open_storage
from presets.model import reference_to

router = APIRouter(prefix="/v1/cases", tags=["cases"])

_Name = Query(min_length=1, max_length=200, description="The file's name, whose ending gives its format.")
_TOO_LARGE = f"larger than {MAX_CASE_BYTES // 10**6} MB"
_UPLOAD = takes_file(f"The file is {_TOO_LARGE}.")


class Cases(BaseModel):
    reference: str = Field(description="Write it for `cases`, where a local matrix has a path.")
    count: int


@router.post("", status_code=201, **_UPLOAD)
async def add_cases(request: Request, context: Context, lanes: Lanes, name: Annotated[str, _Name]) -> Cases:
    """Keeps a YAML, JSON Lines or CSV file, sent as the body. The same cases give the same reference."""
    content = bytearray()
    async for chunk in request.stream():
        content += chunk
        if len(content) > MAX_CASE_BYTES:
            raise Refused(HTTPStatus(413), Problem("body", f"the file is {_TOO_LARGE}", "split it"))

    def add() -> Cases:
        blob = as_json_lines(cases := read_cases(bytes(content), name))
        try:
            keep_audio(open_storage(context.settings), {(digest := sha256_of(blob)): blob})
        except OSError as error:
            raise StorageUnavailable(str(error)) from error
        return Cases(reference=reference_to(PurePosixPath(name).name, digest), count=len(cases))

    return await lanes.audio.run(add)
