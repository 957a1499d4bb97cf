"""Refuses a matrix whose calls, though few enough, would be too much to store. It makes none of them."""

import math
from collections.abc import Collection

from orchestrator.plan.axes import CUSTOM
from orchestrator.plan.grid import Grid
from orchestrator.plan.problems import refusal
from orchestrator.plan.routing import Router
from orchestrator.plan.schema import MatrixFile
from orchestrator.plan.values import as_text, stored_bytes, text_bytes

MAX_RUN_BYTES = 200_000_000


def check_size(
    file: MatrixFile, grid: Grid, routers: Collection[Router], call_count: int, case_bytes: int
) -> None:
    """Each kind of part counts as its largest, times the number of its variants."""
    agent, axes, cell_count = file.agent, grid.axes, grid.kept.bit_count()
    versions = {router.version or agent.version or "" for router in routers}

    def variants(names: Collection[str]) -> int:
        return min(cell_count, math.prod(len(axes[name].values) for name in names))

    def longest(name: str) -> str:
        return max(axes[name].labels, key=text_bytes)

    settings = [name for name, axis in axes.items() if axis.is_agent_setting]
    hotword_bytes = text_bytes(agent.dialogue.hotwords[0]) if agent.dialogue.hotwords else 0
    # Each script holds the hotwords, and any of its steps may say the first.
    script_bytes = stored_bytes(agent.dialogue.ask_for_long_answer + "".join(agent.dialogue.hotwords)) + max(
        sum(len(step.model_dump_json().encode()) + hotword_bytes for step in each.steps_for(agent.dialogue))
        + text_bytes(each.name)
        for each in (axes["scenario"].values[index] for index in grid.values_in(grid.kept, "scenario"))
    )
    metadata_bytes = sum(stored_bytes(name + as_text(value)) for name, value in agent.metadata.items())
    settings_bytes = sum(stored_bytes(name + longest(name)) for name in settings if name.startswith(CUSTOM))
    # Every call's row has these names, and a path drawn for one call has the preset's again.
    names = map(longest, ("route", "persona", "scenario", "preset", "preset"))
    name_bytes = sum(map(text_bytes, (agent.name, max(versions, key=text_bytes), *names)))
    sizes = {
        ("agent.metadata", "the metadata of each version"): len(versions) * metadata_bytes,
        ("agent.routes", "the routes, as filled in for each cell"): sum(
            router.most_variants * router.largest_bytes for router in routers
        ),
        ("matrix", "the combinations of settings"): variants(settings) * settings_bytes,
        ("matrix.scenario", "the scenarios, as each persona plays them"): script_bytes
        * variants(axes.keys() & {"scenario", "persona", "bargeintype"}),
        ("cases", "the cases, under each perturbation"): case_bytes,
        ("matrix", "the names on each call"): call_count * name_bytes,
    }
    if (total := sum(sizes.values())) > MAX_RUN_BYTES:
        field, largest = max(sizes, key=sizes.__getitem__)
        cause = (
            f"the calls would take up to {math.ceil(total / 10**6):,} MB to describe, and a run may take "
            f"{MAX_RUN_BYTES // 10**6} MB; the largest share is {largest}"
        )
        raise refusal(field, cause, "shorten the texts, vary fewer axes, or split the matrix")
