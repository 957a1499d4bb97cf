"""The REST service in this process, with no workers, so that nothing it accepts is dialled."""

from contextlib import contextmanager
from dataclasses import dataclass

from fastapi.testclient import TestClient

from api.server import create_app
from orchestrator.settings import Settings
from tests.support.cli import matrix
from workers.context import JobContext, open_archive, open_studio

MATRIX = matrix("ws://127.0.0.1:8765/ws")
_ROUTES = []


@dataclass
class NoWorkers:
    wakes: int = 0
    cause: str | None = None

    def wake(self):
        self.wakes += 1

    def problem(self):
        return self.cause


@contextmanager
def client_on(db, home, **options):
    settings = Settings(home=home)
    context = JobContext(settings, db, open_archive(settings), open_studio(settings))
    app = create_app(context, NoWorkers(), **options)
    # FastAPI builds its routes at the first request, which is most of a short test. They hold no state.
    _ROUTES[:] = app.router.routes = _ROUTES[:] or app.router.routes
    with TestClient(app, base_url="http://127.0.0.1:8000") as client:
        yield client


def problem(response, status=422):
    """The first problem of a refusal."""
    assert response.status_code == status, response.text
    first = response.json()["problems"][0]
    assert first["cause"]
    assert first["fix"]
    return first


def pages(client, path, **params):
    found = [client.get(path, params=params).raise_for_status().json()]
    while after := found[-1]["next"]:
        found.append(client.get(path, params=params | {"after": after}).raise_for_status().json())
    return [page["items"] for page in found]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}
