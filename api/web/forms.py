"""What a page's form sent."""

from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import Depends, Request

from api.rest.deps import MAX_BODY_BYTES, read_body
from orchestrator.errors import InputError, Problem

# A byte of the matrix takes up to three here, and a line's end six.
_MAX_FORM_BYTES = 6 * MAX_BODY_BYTES
_MAX_FIELDS = 20


async def _form(request: Request) -> dict[str, str]:
    data = await read_body(request, _MAX_FORM_BYTES)
    try:
        fields = parse_qsl(data.decode(), keep_blank_values=True, max_num_fields=_MAX_FIELDS)
    except ValueError:
        raise InputError(
            Problem("body", "it is not one of these pages' forms", "send it from the page")
        ) from None
    return {name: value.replace("\r\n", "\n") for name, value in fields}


Form = Annotated[dict[str, str], Depends(_form)]
