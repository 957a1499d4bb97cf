import json
from itertools import count

from tests.support.cli import rows, talkover, write_matrix
from tests.support.sockets import Served, serving
from tests.support.wires.frameworks import RealtimeStopwatch

ERROR = {"type": "tokens", "code": "rate_limit_exceeded", "message": "Please try again in 20ms."}


def test_limits_at_the_door_and_in_the_call_are_waited_out_and_the_report_says_who_cuts(tmp_path):
    knocks, calls, agent = count(), count(), Served(RealtimeStopwatch)

    def door(connection, _):
        return connection.respond(429, "") if next(knocks) < 2 else None

    async def answer(websocket):
        if next(calls) < 2:
            await websocket.send(json.dumps({"type": "error", "error": ERROR}))
            await websocket.wait_closed()
        else:
            await agent(websocket)

    with serving(answer, process_request=door, max_queue=None) as url:
        route = {"protocol": "openai-realtime", "parameters": {"model": "a b"}}
        code, output = talkover(
            tmp_path, "run", write_matrix(tmp_path, url, route=route, limits={"max_call_s": 5})
        )

    assert code == 0, output
    assert rows(tmp_path, "SELECT count(*) FROM call_attempts WHERE status = 'released'") == [(4,)]
    assert agent.requests[0].path == "/ws?model=a+b"
    assert "talkover's client makes the cut" in output
