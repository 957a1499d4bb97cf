"""Built-in scenarios as scripts, and whole judged calls on virtual time."""

from functools import cache
from pathlib import Path

from ruamel.yaml import YAML

import scenarios
from personas.model import Persona
from scenarios.scoring import score
from scenarios.script.model import CONTROL, Dialogue, Limits, Rules, Scenario
from tests.support.virtual import place, plain_stems

PERSONA = Persona(name="test", cut_in_ms=1000, pause_ms=600)
DIALOGUE = Dialogue(hotwords=("operator",), ask_for_long_answer="Tell me more please")


@cache
def _written(name):
    return YAML(typ="safe").load(Path(scenarios.__file__).parent / "library" / f"{name}.yaml")


def script_of(name, bargeintype="speech", persona=PERSONA, **changes):
    return Scenario.model_validate(_written(name) | changes).script(persona, DIALOGUE, bargeintype)


def judge(
    make_agent, script, *, bargeintype="speech", bargein=True, controls=2, stalls=(), path=None, **limits
):
    """Places the control calls and then the script, each against a new agent."""
    rules = Rules(Limits(**limits), bargeintype, bargein)
    control = CONTROL.script(PERSONA, DIALOGUE, None)
    heard = [place(make_agent(), control, rules) for _ in range(controls)]
    recording = place(make_agent(), script, rules, plain_stems(script, **(path or {})), stalls=stalls)
    return score(recording, script, rules, heard), recording
