"""The call process. It keeps time and does nothing else: no database, files, synthesis or scoring."""

import asyncio
import contextlib
import gc
import pickle
import queue
import sys
import threading

import uvloop

from presets import bank
from scenarios.timeline import speech
from workers.realtime.exchange import Exchange
from workers.realtime.messages import PICKLE_PROTOCOL, Lag, Report
from workers.realtime.process import pipe_to_parent


async def serve() -> None:
    pipe, loop = pipe_to_parent(), asyncio.get_running_loop()
    reports: queue.SimpleQueue[Report | Lag] = queue.SimpleQueue()
    exchange = Exchange(reports.put, reports.put)

    # The pipe blocks while the parent is busy or frozen, so threads do the waiting.
    def take_orders() -> None:
        parent_gone = contextlib.suppress(EOFError, OSError, pickle.UnpicklingError)
        with parent_gone, open(pipe.fileno(), "rb", closefd=False) as orders:
            while True:
                loop.call_soon_threadsafe(exchange.obey, pickle.load(orders))
        loop.call_soon_threadsafe(orphaned.set_result, None)

    def send_reports() -> None:
        with contextlib.suppress(OSError):
            while True:
                pipe.send_bytes(pickle.dumps(reports.get(), PICKLE_PROTOCOL))

    orphaned: asyncio.Future[None] = loop.create_future()
    clock = asyncio.create_task(exchange.keep_time())
    speech.warm_up()
    for rate_hz in 8000, 16_000:
        bank.warm_up(rate_hz)
    gc.freeze()  # A full collection over every imported module would cost several frames.
    sys.setswitchinterval(0.001)
    pipe.send("ready")
    for job in (take_orders, send_reports):
        threading.Thread(target=job, daemon=True).start()
    await asyncio.wait([orphaned, clock], return_when=asyncio.FIRST_COMPLETED)
    if clock.done():
        clock.result()
    await exchange.hang_up_all()


if __name__ == "__main__":
    uvloop.run(serve())
