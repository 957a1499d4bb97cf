"""An HTTP server for text routes, and matrices that call it."""

import asyncio
import threading
import time
from contextlib import contextmanager

from aiohttp import web

from orchestrator.plan.planner import plan_matrix
from orchestrator.settings import Settings
from orchestrator.store.calls.runs import create_run, progress
from workers.context import JobContext
from workers.text.dialler import dial_texts

PERTURBED = ["digits-as-words", "dropped-words", "homophones", "cut-turn"]


@contextmanager
def serving(routes):
    """Gives the URL of aiohttp routes, served on a thread."""
    app, loop = web.Application(), asyncio.new_event_loop()
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def order_case(number):
    return {
        "transcript": f"I would like to cancel my order, the number is {number}",
        "identifiers": [number],
        "tools": ["lookup_order", "cancel_order"],
        "writes": ["cancel_order"],
    }


def text_matrix(url, cases, *, cap=4, route=None, **axes):
    routes = {"words": {"protocol": "text", "url": url, **(route or {})}}
    return {
        "agent": {"name": "bot", "max_concurrent_calls": cap, "routes": routes},
        "cases": cases,
        "matrix": {"scenario": "misheard-request", **axes},
        "seed": 1,
    }


def run_texts(db, matrix, *, run_id=None):
    """Places the matrix's calls in this process, as `talkover run` does. Gives the run's id."""
    run_id = run_id or create_run(db, plan_matrix(matrix), local=True)
    context, give_up_s = JobContext(Settings(), db, None, None), time.monotonic() + 60
    dial_texts(
        context, lambda: not progress(db, run_id).unfinished or time.monotonic() > give_up_s, "w", run_id
    )
    return run_id
