import asyncio
import gc
import weakref

import numpy as np
import pytest

from scenarios.script.model import Limits, Rules
from tests.support.scripts import script_of
from tests.support.sip import place_all
from tests.support.sockets import Served, serving
from tests.support.stopwatch import Stopwatch
from tests.support.virtual import plain_stems, setup
from workers.realtime.messages import Finished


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
