"""A webhook receiver, a scheduler on a simulated clock, and shortcuts to due ticks."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from sqlalchemy import update

from orchestrator.service.submit import create_schedule
from orchestrator.settings import Settings
from orchestrator.store.calls import runs
from orchestrator.store.db.database import clock
from orchestrator.store.schema import tables
from orchestrator.store.service import schedules
from workers.context import JobContext, open_archive, open_context, open_studio
from workers.housekeeping import loop as firing

# Nothing that uses this matrix as it is has workers, so the address is never dialled.
MATRIX = {
    "name": "sweep",
    "agent": {"name": "bot", "routes": {"phone": {"protocol": "twilio", "url": "ws://127.0.0.1:8765/ws"}}},
    "matrix": {"scenario": "interrupt"},
}
YEARLY = "0 0 1 1 *"


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def context_on(db, home, **settings):
    made = Settings(home=home, **settings)
    return JobContext(made, db, open_archive(made), open_studio(made))


def schedule(context, **changes):
    return create_schedule(context.db, context.settings, {"cron": YEARLY, "matrix": MATRIX} | changes)


def make_due(db, table=tables.schedules, **values):
    """Moves each row's next time a minute into the past."""
    with db.write() as connection:
        past = clock(connection) - timedelta(minutes=1)
        connection.execute(update(table).where(table.c.next_at.is_not(None)).values(next_at=past, **values))


def end_runs(db):
    with db.write() as connection:
        connection.execute(update(tables.runs).values(status="finished", unfinished=0))


def race_through(db_url, home, moments, barrier):
    """One of several processes. All have read what is due before any of them fires it."""
    context = open_context(Settings(database_url=db_url, home=home))

    def due_for_all(db):
        due = schedules.due_schedules(db)
        barrier.wait(60)
        return due

    firing.due_schedules = due_for_all
    for moment in moments:
        schedules.clock = runs.clock = lambda _connection, now=moment: now
        firing.fire_due(context, lambda: None)
        barrier.wait(60)
        end_runs(context.db)


@dataclass
class Receiver:
    url: str = ""
    requests: list = field(default_factory=list)
    """The path, headers and body of each."""
    closing: threading.Event = field(default_factory=threading.Event)


def status(code, **headers):
    def answer(handler, _receiver):
        handler.send_response(code)
        for name, value in headers.items():
            handler.send_header(name, value)
        handler.end_headers()

    return answer


@contextmanager
def receiving(*answers):
    """Gives each request the next answer, and 204 once there are none left."""
    receiver, left = Receiver(), list(answers)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            receiver.requests.append((self.path, dict(self.headers), body))
            try:
                (left.pop(0) if left else status(204))(self, receiver)
            except ConnectionError:
                return

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        receiver.url = f"http://127.0.0.1:{server.server_port}/hook"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield receiver
        finally:
            receiver.closing.set()
            server.shutdown()
