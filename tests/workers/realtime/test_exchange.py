import asyncio
import base64
import gc
import json
import weakref

import numpy as np
import pytest

from presets.echo import Echo
from presets.g711 import decode_ulaw
from scenarios.script.model import Limits, Rules
from tests.support.scripts import script_of
from tests.support.sip import place_all
from tests.support.sockets import Served, serving
from tests.support.stopwatch import Stopwatch
from tests.support.virtual import plain_stems, setup
from workers.realtime import exchange
from workers.realtime.messages import Failed, Finished


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def test_a_calls_stems_are_freed_at_hang_up_with_no_garbage_collection(no_collector):
    script = script_of("interrupt")
    rules = Rules(Limits(max_call_s=2, lateness_ms=1000))
    with serving(Served(Stopwatch)) as url:
        order = {"route": setup(script, url=url).route, "script": script, "rules": rules}
        order["stems"] = plain_stems(script, noise=np.zeros(1600, np.float32))
        stems, noise = weakref.ref(order["stems"]), weakref.ref(order["stems"].noise)
        reports = asyncio.run(place_all({"a": order}))
        order.clear()

    assert isinstance(reports["a"], Finished)
    assert stems() is None
    assert noise() is None


@pytest.mark.parametrize("batch_s", [1, 0], ids=["one batch", "a batch for each tick"])
def test_each_call_sends_every_frame_of_its_own_once_though_another_cannot_join(monkeypatch, batch_s):
    monkeypatch.setattr(exchange, "BATCH_S", batch_s)
    script, rules = script_of("silent-caller"), Rules(Limits(max_call_s=2, lateness_ms=1000))
    # Frame k of call n is the mu-law code 16n + k, for 16 frames and then again.
    codes = {f"call-{n}": np.arange(16 * n, 16 * n + 16, dtype=np.uint8) for n in range(1, 7)}
    heard = {}

    async def agent(websocket):
        frames = heard.setdefault(websocket.request.path.rpartition("/")[2], [])
        async for message in websocket:
            if media := json.loads(message).get("media"):
                frames.append(base64.b64decode(media["payload"])[0])

    with serving(agent) as url:
        stems = {
            name: plain_stems(script, noise=decode_ulaw(own).repeat(160).astype(np.float32) / 32768)
            for name, own in codes.items()
        }
        stems["broken"] = plain_stems(script, echo=Echo(np.ones(1, np.float32), delay_samples=1))
        common = {"script": script, "rules": rules}
        orders = {
            name: {"route": setup(script, url=f"{url}/{name}").route, "stems": stems[name], **common}
            for name in sorted(stems)
        }
        reports = asyncio.run(place_all(orders))

    assert isinstance(reports["broken"], Failed)
    for name, own in codes.items():
        assert heard[name] == np.resize(own, 100).tolist()
