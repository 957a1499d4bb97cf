"""Calls to speech servers on loopback, all placed at once through the real exchange."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from reference_agent.sip.server import serving_sip
from reference_agent.speech.server import serving_sip_and_mrcp
from scenarios.record.recording import HungUp, Signalled
from scenarios.scoring import score
from scenarios.script.model import Limits, Rules
from tests.support.bench import equipment
from tests.support.sip import order, place_all
from tests.support.sockets import dead_port
from tests.support.speech_stopwatch import OnSockets, SpeechStopwatch
from tests.support.staged import result

# Both ends of eleven calls share this process, and RTP that comes late hides what the server did.
pytestmark = pytest.mark.alone

PATIENT = Rules(Limits(lateness_ms=1000, stop_ms=1500))
KEY = [{"do": "cut-in", "press": "5", "prompt": "greeting", "at": {"into_ms": 500}}]


def mrcp_order(url, **fields):
    fields = order(url, **fields)
    return fields | {"route": fields["route"].model_copy(update={"protocol": "mrcp"})}


def replacing(old, new):
    return lambda lines: [line.replace(old, new) for line in lines]


async def place_calls(closed_port):
    habits = {
        "usual": {},
        "two connections": {"edit": replacing("existing", "new")},
        "no recogniser": {"edit": lambda lines: None if "speechrecog" in lines[-1] else lines},
        "tls": {"edit": replacing("TCP/", "TCP/TLS/")},
        "closed port": {"edit": lambda lines: [f"m=application {closed_port} TCP/MRCPv2 1", *lines[1:]]},
        "garbage": {
            "spoil": lambda data: b"HTTP/1.1 400 Bad Request\r\n\r\n" if b"START-OF" in data else data
        },
        "vanishes": {"spoil": lambda data: None if b"START-OF" in data else data},
        "dropped": {},
    }
    servers = {}

    def answering(name):
        return lambda offer: servers.setdefault(name, OnSockets(SpeechStopwatch(), offer, **habits[name]))

    async with AsyncExitStack() as stack:
        orders = {
            name: mrcp_order(await stack.enter_async_context(serving_sip(answering(name)))) for name in habits
        }
        url = await stack.enter_async_context(serving_sip_and_mrcp(equipment()[0]))
        orders["reference"] = mrcp_order(url, steps=KEY, codec="g722")
        orders["bad setting"] = mrcp_order(f"{url};transport=tcp", parameters={"faults": "unheard-of"})
        orders["plain sip"] = order(url, steps=KEY, parameters={"understands": "false"})
        reports = await asyncio.wait_for(place_all(orders, {"dropped": 1}), 60)
        await asyncio.sleep(0.2)
        hung_up = {name for name, server in servers.items() if server.closed}
    return orders, reports, servers, hung_up == habits.keys()


@pytest.fixture(scope="module")
def placed():
    with dead_port() as port:
        return asyncio.run(place_calls(port))


def scoring_of(placed, name):
    orders, reports, *_ = placed
    assert hasattr(reports[name], "recording"), reports[name]
    return score(reports[name].recording, orders[name]["script"], PATIENT)


@pytest.mark.parametrize(("name", "connections"), [("usual", 1), ("two connections", 2)])
def test_the_channels_share_a_connection_unless_the_answer_wants_two(placed, name, connections):
    assert result(scoring := scoring_of(placed, name)) == "pass", scoring.reason
    assert placed[2][name].connections == connections


def test_one_port_of_the_reference_agent_serves_the_speech_server_and_the_agent(placed):
    def names(call):
        return {event.name for event in placed[1][call].recording.events if isinstance(event, Signalled)}

    assert result(scoring := scoring_of(placed, "reference")) == "pass", scoring.reason
    assert names("reference") >= {"START-OF-INPUT", "BARGE-IN-OCCURRED", "RECOGNITION-COMPLETE"}
    assert abs(placed[1]["plain sip"].recording.agent).max() > 1000


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("no recogniser", "refused the resource speechrecog"),
        ("tls", "no TCP/MRCPv2 channel"),
        ("closed port", "took no connection"),
        ("bad setting", "failed SET-PARAMS (status 404"),
    ],
)
def test_a_session_that_cannot_be_set_up_is_an_error_with_its_cause(placed, name, reason):
    assert reason in placed[1][name].reason


@pytest.mark.parametrize(
    ("name", "kind", "detail"),
    [
        ("garbage", "broke-protocol", "does not start an MRCPv2"),
        ("vanishes", "hung-up", "control connection"),
    ],
)
def test_a_control_connection_that_breaks_ends_its_own_call(placed, name, kind, detail):
    (ending,) = (event for event in placed[1][name].recording.events if isinstance(event, HungUp))

    assert detail in ending.detail
    assert kind in {verdict.failure_kind for verdict in scoring_of(placed, name).verdicts}


def test_every_session_is_hung_up_however_it_ended(placed):
    assert placed[3]
