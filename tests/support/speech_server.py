"""Calls to the reference speech server on virtual time, through the real planner, studio and checks."""

from concurrent.futures import wait
from functools import cache
from itertools import islice

from orchestrator.plan.planner import plan_matrix
from orchestrator.spec import CallSpec
from reference_agent.settings import CallSettings
from reference_agent.sip.rtp import RtpEnd
from reference_agent.speech.session import RESOURCES, SpeechSession
from reference_agent.speech.synthesizer import Voice
from reference_agent.speech.wire import read_request
from scenarios.scoring import score
from tests.support.bench import equipment
from tests.support.recogniser import recognise
from tests.support.virtual import place
from workers.context import rules_of
from workers.protocols.base import Setup
from workers.protocols.mrcp.platform import Mrcp

URL = "sip:speech@127.0.0.1:8060"


class PromptVoice(Voice):
    """Virtual time does not wait for a thread."""

    def _clip(self, text):
        wait([clip := super()._clip(text)])
        return clip


class InMemory:
    """The speech server as `virtual.place` takes an agent."""

    def __init__(self, resources):
        self.session = SpeechSession(resources, PromptVoice(resources), CallSettings(), RtpEnd())
        self.channels = {resource: f"{self.session.id}@{resource}" for resource in RESOURCES}
        self.requests, self._outbox = [], []

    @property
    def closed(self):
        return self.session.closed

    def receive(self, message):
        if isinstance(message, str):
            self.requests.append(message.encode())
            self.session.handle(read_request(message.encode(), self._outbox.append))
        else:
            self.session.receive(message)
        return self._control()

    def tick(self, now_ms):
        return [*self.session.tick(), *self._control()]

    def take_trace(self):
        return []

    def close(self, reason):
        self.session.close(reason)

    def _control(self):
        messages = [message.decode() for message in self._outbox]
        self._outbox.clear()
        return messages


def joined(setup, resources):
    dialect, server = Mrcp(setup), InMemory(resources)
    dialect.use_channels(server.channels)
    return dialect, server


def matrix_of(scenario, *, url=URL, options=None, parameters=None, limits=None, **axes):
    route = {"protocol": "mrcp", "url": url, "options": options or {}, "parameters": parameters or {}}
    return {
        "agent": {"name": "speech", "dialogue": {"hotwords": ["operator"]}, "routes": {"ivr": route}},
        "matrix": {"scenario": scenario, **axes},
        "limits": limits or {},
    }


def dial(scenario, fault=None, *, controls=False, **matrix):
    """The call's scoring and its recording."""
    plan = plan_matrix(matrix_of(scenario, parameters={"faults": fault} if fault else {}, **matrix), seed=1)
    calls = plan.calls()
    control_specs, spec = list(islice(calls, plan.control_count)), next(calls)
    heard = [_control(each.model_dump_json()) for each in control_specs] if controls else []
    recording = _record(spec)
    return score(recording, spec.script, rules_of(spec), heard, recognise), recording


@cache
def _control(spec_json):
    return _record(CallSpec.model_validate_json(spec_json))


def _record(spec):
    resources, studio = equipment()
    dialect, server = joined(Setup("test", spec.route, spec.settings, spec.script), resources)
    try:
        return place(server, spec.script, rules_of(spec), studio.render(spec), dialect=dialect)
    finally:
        server.close("the call is over")
