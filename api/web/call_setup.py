"""The tables of how a call was set up: its settings and its plan."""

from collections.abc import Mapping
from typing import Any

from api.web.story import clipped
from orchestrator.analysis.axes import value_text
from orchestrator.analysis.neighbours import (
    flattened,
)
from orchestrator.plan.credentials import masked_route
from orchestrator.plan.drafts import PARTS
from orchestrator.plan.spec import Spec
from orchestrator.store.tables import CallKind

# A report travels, and these may hold a credential that nothing marks as one.
_ADDRESSES = ("route.url", "route.headers.", "route.parameters.", "route.options.", "persona.voice.endpoint")


def settings_rows(call: Mapping[str, Any]) -> list[tuple[str, str, str, str]]:
    def shown(column: str | None) -> str:
        value = call[column] if column else None
        return "" if value is None else value_text(round(value) if isinstance(value, float) else value)

    columns = {
        "bargeintype": ("bargeintype", "applied_bargeintype", "measured_bargeintype"),
        "supported_bargeintypes": (None, "supported_bargeintypes", None),
        "bargein": ("bargein", "prompt_bargein", None),
        "kill_on_barge_in": ("kill_on_barge_in", None, None),
        "endpointing_ms": ("endpointing_ms", "applied_endpointing_ms", "measured_endpointing_ms"),
        "echo_loss_db": ("echo_loss_db", None, "residual_echo_loss_db"),
    }
    rows = [(name, shown(asked), shown(said), shown(seen)) for name, (asked, said, seen) in columns.items()]
    if call["kind"] != CallKind.AUDIO:
        rows = [row for row in rows if any(row[1:])]
    custom = flattened(call["spec"].settings.custom, "settings.")
    return [*rows, *((name, clipped(value), "", "") for name, value in custom)]


def plan_rows(spec: Spec, with_addresses: bool) -> dict[str, list[tuple[str, str]]]:
    fields = spec.model_dump(mode="json", exclude={"settings"}, exclude_none=True)
    parts = {name: fields[name] for name in PARTS if isinstance(fields.get(name), dict)}
    if "route" in parts:
        parts["route"] = masked_route(parts["route"])
    loose = {name: fields[name] for name in ("purpose", "seed", "repeat")}
    return {
        part: [
            (name, value if with_addresses or not f"{part}.{name}".startswith(_ADDRESSES) else "(left out)")
            for name, value in flattened(values)
        ]
        for part, values in (parts | {"call": loose}).items()
    }
