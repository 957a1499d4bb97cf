import pytest

from orchestrator.analysis.measures.caveats import caveats
from tests.support.specs import make_route, make_spec
from tests.support.stored import ready_run

ROUTE = "agent.routes.phone"


def realtime(**options):
    return {"protocol": "openai-realtime", "options": options}


def turns(detection):
    return {"audio": {"input": {"turn_detection": detection}}}


def test_realtime_varies_its_own_settings_with_no_placeholder(matrix, calls):
    axes = {"endpointing_ms": [300, 900], "bargein": [True, False], "kill_on_barge_in": [True, False]}

    assert len({call.settings.model_dump_json() for call in calls(matrix(axes, realtime()))}) == 8


@pytest.mark.parametrize(
    ("axes", "session", "cause"),
    [
        ({"bargeintype": ["speech", "hotword"]}, {}, "stops for any speech"),
        ({"scenario": "dtmf"}, {}, "takes no keys"),
        ({"endpointing_ms": 500}, turns({"type": "semantic_vad"}), "no threshold of silence"),
        ({}, turns(None), "turn_detection is not a mapping"),
        ({}, turns({"create_response": False}), "would never reply"),
        ({}, turns({"interrupt_response": False}), "bargein: false"),
        ({}, {"audio": {"output": {"format": {"type": "audio/pcmu"}}}}, "options.audio_format"),
        ({}, {"output_modalities": ["text"]}, "would not speak"),
        ({}, {"voice": "marin"}, "audio.output.voice"),
    ],
)
def test_what_realtime_cannot_express_is_refused(matrix, problems, axes, session, cause):
    agent = {"dialogue": {"hotwords": ["operator"]}}

    ((field, problem),) = problems(matrix(axes, realtime(session=session), agent)).items()

    assert field.startswith(ROUTE)
    assert cause in problem


@pytest.mark.parametrize(
    ("route", "wire"),
    [
        (realtime(), ("pcm16", 16000)),
        (realtime(audio_format="pcma"), ("g711-alaw", 8000)),
        ({"protocol": "pipecat"}, ("pcm16", 16000)),
        ({"protocol": "pipecat", "options": {"rate_hz": 8000}}, ("pcm16", 8000)),
    ],
)
def test_the_wire_follows_the_options(matrix, calls, route, wire):
    (call,) = calls(matrix(route=route))

    assert (call.route.wire_codec, call.route.rate_hz) == wire


def test_pipecat_has_no_setting_of_its_own(matrix, problems):
    assert "matrix.endpointing_ms" in problems(
        matrix({"endpointing_ms": [300, 900]}, {"protocol": "pipecat"})
    )


def test_only_a_realtime_route_is_said_to_be_cut_by_our_client(db):
    web = make_route("web").model_copy(update={"protocol": "openai-realtime"})
    mixed, plain = ready_run(db, [make_spec(), make_spec(route=web)]), ready_run(db, 1)

    with db.read() as connection:
        (sentence,) = caveats(connection, mixed)
        assert sentence.startswith("On the route web, talkover's client makes the cut")
        assert caveats(connection, plain) == []
