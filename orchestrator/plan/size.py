"""Refuses a matrix whose calls, though few enough, would be too much to store. It makes none of them."""

import math
from collections.abc import Collection

from orchestrator.plan.axes import CUSTOM
from orchestrator.plan.grid import Grid
from orchestrator.plan.problems import refusal
from orchestrator.plan.routing import Router
from orchestrator.plan.schema import MatrixFile
from orchestrator.plan.spec import MAX_SHARED_PARTS
from orchestrator.plan.values import as_text, stored_bytes, text_bytes

MAX_RUN_BYTES = 200_000_000
SMALL_PART_BYTES = 1_000
# So that all the large parts of a kind are remembered at once, and none is ever made twice.
MAX_LARGE_PARTS_BYTES = MAX_SHARED_PARTS * SMALL_PART_BYTES

_FIX = "shorten the texts, vary fewer axes, or split the matrix"


def check_size(file: MatrixFile, grid: Grid, routers: Collection[Router], call_count: int) -> None:
    """Each kind of part counts as its largest, times the number of its variants."""
    agent, axes, cell_count = file.agent, grid.axes, grid.kept.bit_count()
    versions = {router.version or agent.version or "" for router in routers}

    def variants(names: Collection[str]) -> int:
        return min(cell_count, math.prod(len(axes[name].values) for name in names))

    def longest(name: str) -> str:
        return max(axes[name].labels, key=text_bytes)

    settings = [name for name, axis in axes.items() if axis.is_agent_setting]
    hotword_bytes = text_bytes(agent.dialogue.hotwords[0]) if agent.dialogue.hotwords else 0
    script_bytes = stored_bytes(agent.dialogue.ask_for_long_answer) + max(
        len(each.model_dump_json(exclude={"description"}).encode()) + hotword_bytes * len(each.steps)
        for each in axes["scenario"].values
    )
    kinds = {
        ("agent.metadata", "the agent's metadata"): (
            len(versions),
            sum(stored_bytes(name + as_text(value)) for name, value in agent.metadata.items()),
        ),
        ("agent.routes", "a route"): (
            sum(router.most_variants for router in routers),
            max(router.largest_bytes for router in routers),
        ),
        ("matrix", "the agent's settings"): (
            variants(settings),
            sum(stored_bytes(name + longest(name)) for name in settings if name.startswith(CUSTOM)),
        ),
        ("matrix.scenario", "a scenario"): (
            variants(axes.keys() & {"scenario", "persona", "bargeintype"}),
            script_bytes,
        ),
    }
    for (field, part), (count, size) in kinds.items():
        if size > SMALL_PART_BYTES and count * size > MAX_LARGE_PARTS_BYTES:
            cause = (
                f"the calls have up to {count:,} variants of {part}, of up to {size:,} bytes each, "
                f"and those may come to {MAX_LARGE_PARTS_BYTES // 10**6} MB"
            )
            raise refusal(field, cause, _FIX)
    # Every call's row has these names, and a path drawn for one call has the preset's again.
    names = map(longest, ("route", "persona", "scenario", "preset", "preset"))
    name_bytes = sum(map(text_bytes, (agent.name, max(versions, key=text_bytes), *names)))
    total = call_count * name_bytes + sum(count * size for count, size in kinds.values())
    if total > MAX_RUN_BYTES:
        cause = (
            f"the calls' names, routes, settings and scenarios come to {math.ceil(total / 10**6):,} MB, "
            f"and a run may have {MAX_RUN_BYTES // 10**6} MB"
        )
        raise refusal("matrix", cause, _FIX)
