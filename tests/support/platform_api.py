"""A platform's API on loopback that answers as it is told, and keeps what it was asked."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Asked(NamedTuple):
    path: str
    headers: dict
    body: object


def start_api(answer):
    """`answer` takes an `Asked`, and gives a status and a body. The server has `url` and `asked`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {name.lower(): value for name, value in self.headers.items()}
            server.asked.append(asked := Asked(self.path, headers, json.loads(body or "null")))
            status, body = answer(asked)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    server = Server(("127.0.0.1", 0), Handler)
    server.url, server.asked = f"http://127.0.0.1:{server.server_port}", []
    threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
    return server


@contextmanager
def platform_api(answer):
    with start_api(answer) as server:
        try:
            yield server
        finally:
            server.shutdown()
