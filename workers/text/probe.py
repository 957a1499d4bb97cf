"""One text call for `talkover check`."""

import asyncio

from orchestrator.plan.spec import TextSpec
from orchestrator.store.turns import Conversation
from scenarios.audio_format import Finding
from workers.realtime.messages import Failed
from workers.text.call import place_text
from workers.text.endpoint import Endpoints


def probe_text(spec: TextSpec) -> dict[str, Finding]:
    async def place() -> Conversation | Failed:
        async with Endpoints() as endpoints:
            return await place_text(endpoints, spec, id_="check", call_id="check")

    ended = asyncio.run(place())
    if isinstance(ended, Failed):
        return {"reachable": Finding(False, ended.reason)}
    findings = {"reachable": Finding(True, "it took the call")}
    if ended.failure:
        fix = ". Fix: see docs/text.md for the formats" if ended.failure_kind else ""
        return findings | {"replies": Finding(False, ended.failure + fix)}
    names = dict.fromkeys(call.name for turn in ended.turns for call in turn.tool_calls)
    tools = Finding(True, f"it called {', '.join(names)}") if names else Finding(None, "it reported no call")
    return findings | {"replies": Finding(True, repr((ended.turns[0].reply or "")[:100])), "tools": tools}
