"""The buttons beside a cause, each of which starts a search from its run."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from api.rest.requests import Context, Lanes
from api.rest.searches import start
from api.rest.shapes import RunId
from api.views.links import url
from api.views.templating import see_other
from api.web.forms import Form, once_key
from orchestrator.budgets import BUDGETS
from orchestrator.service.searches import Searches

router = APIRouter()


@router.post("/runs/{id:run_id}/searches/{kind}")
async def start_search(
    request: Request,
    context: Context,
    lanes: Lanes,
    run_id: RunId,
    form: Form,
    kind: Literal["isolate", "tune", "margin"],
    cause: Annotated[int, Query(ge=1)] = 1,
    vary: str = "echo_loss_db",
) -> Response:
    def begin(searches: Searches) -> str:
        calls = BUDGETS[kind].usual
        if kind == "isolate":
            return searches.isolate(run_id, cause, calls)
        if kind == "tune":
            return searches.tune(searches.matrix_of(run_id), calls, run_id)
        return searches.margin(searches.matrix_of(run_id, cause), vary, None, None, calls, run_id)

    key = once_key(form, run_id, kind, str(cause), vary)
    return see_other(url("runs", await start(request, context, lanes, key, None, begin)))
