"""Tells a case that makes the agent crash from an outage, by whether it serves other words meanwhile."""

from dataclasses import replace

from orchestrator.plan.spec import TextSpec
from orchestrator.store.queue import Claim
from orchestrator.store.turns import Conversation
from scenarios.verdict import FailureKind
from workers.realtime.messages import Failed
from workers.text.call import Crash, place_text
from workers.text.endpoint import Endpoints

# A provider that drops requests at random, at whatever rate, then fails under 1 call in 200.
_WITNESSES_EACH_SIDE = 2
_GREETING = "Hello"


async def blame_or_excuse(
    endpoints: Endpoints, claim: Claim[TextSpec], crash: Crash, served: str | None
) -> Conversation | Failed:
    """For a call's last try. `served` is a first turn that the route has answered before."""
    witness = served or _GREETING
    # An outage may have ended just now, so the call is placed once more, between turns that are answered.
    if not await _serves(endpoints, claim, witness):
        return crash
    ended = await place_text(endpoints, claim.spec, id_=claim.attempt_id, call_id=claim.call_id)
    if not (isinstance(ended, Crash) and await _serves(endpoints, claim, witness)):
        return ended
    failure = f"on every try, while it served other requests, {ended.reason}"
    return replace(ended.conversation, failure_kind=FailureKind.NO_REPLY, failure=failure)


async def _serves(endpoints: Endpoints, claim: Claim[TextSpec], opening: str) -> bool:
    spec = claim.spec.model_copy(update={"script": claim.spec.script.model_copy(update={"opening": opening})})
    for _ in range(_WITNESSES_EACH_SIDE):
        ended = await place_text(endpoints, spec, id_="", call_id=f"{claim.call_id}-witness", most_turns=1)
        if isinstance(ended, Failed) or ended.failure:
            return False
    return True
