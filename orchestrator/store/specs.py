"""Stores a run's CallSpecs with each shared part kept once, and puts them back together."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Connection, bindparam, select

from orchestrator.plan.spec import AgentIdentity, AgentSettings, CallSpec, Route, Scalar, config_hash
from orchestrator.store.columns import storable
from orchestrator.store.database import bulk_insert
from orchestrator.store.tables import CallState, calls, part_factors, spec_parts
from personas.model import Persona
from presets.model import Conditions
from scenarios.model import Script

_Values = tuple[object, ...]
_PARTS = ("agent", "route", "settings", "persona", "script", "conditions", "limits")
_BATCH = 5000
_COLUMNS = (
    *("id", "run_id", "position", "state", "purpose", "seed", "repeat", "config_hash"),
    *("agent_part", "metadata_part", "agent", "agent_version"),
    *("route_part", "route", "protocol", "wire_codec"),
    *("settings_part", "bargeintype", "bargein", "kill_on_barge_in", "endpointing_ms"),
    *("persona_part", "persona"),
    *("script_part", "scenario"),
    *("conditions_part", "preset", "device", "room", "noise", "codec"),
    *("snr_db", "echo_loss_db", "echo_delay_ms", "loss_pct", "jitter_ms"),
    "limits_part",
)
_text = lru_cache(maxsize=1024)(storable)


class _ByIdentity(dict[int, _Values]):
    """Remembers the columns made from a part. It holds the part too, or its id could be reused."""

    def __init__(self) -> None:
        self._held: list[BaseModel] = []

    def learn(self, part: BaseModel, describe: Callable[[Any], _Values]) -> _Values:
        self._held.append(part)
        values = self[id(part)] = describe(part)
        return values


class SpecWriter:
    def __init__(self, connection: Connection, run_id: str) -> None:
        self._connection = connection
        self._run_id = run_id
        self._numbers: dict[bytes, int] = {}
        self._new_parts: list[_Values] = []
        self._new_factors: list[_Values] = []
        self.routes: set[str] = set()
        self.count = 0
        self.test_count = 0

    def write(self, specs: Iterable[CallSpec]) -> None:
        remaining = iter(specs)
        while rows := self._rows(islice(remaining, _BATCH)):
            bulk_insert(self._connection, spec_parts, spec_parts.c.keys(), self._new_parts)
            bulk_insert(self._connection, part_factors, part_factors.c.keys(), self._new_factors)
            bulk_insert(self._connection, calls, _COLUMNS, rows)
            self._new_parts, self._new_factors = [], []

    def _rows(self, specs: Iterable[CallSpec]) -> list[_Values]:
        # Both memos last for one batch, since parts with drawn values are not shared and would pile up.
        memo = _ByIdentity()
        hashes: dict[tuple[int, int], str] = {}
        known, learn, planned = memo.get, memo.learn, CallState.PLANNED.value
        rows: list[_Values] = []
        for spec in specs:
            self.count += 1
            self.test_count += spec.purpose == "test"
            config = id(spec.agent), id(spec.settings)
            if config not in hashes:
                hashes[config] = config_hash(spec.agent, spec.settings)
            rows.append(
                (
                    *(f"{self._run_id}-{self.count}", self._run_id, self.count, planned),
                    *(spec.purpose, spec.seed, spec.repeat, hashes[config]),
                    *(known(id(spec.agent)) or learn(spec.agent, self._agent)),
                    *(known(id(spec.route)) or learn(spec.route, self._route)),
                    *(known(id(spec.settings)) or learn(spec.settings, self._settings)),
                    *(known(id(spec.persona)) or learn(spec.persona, self._named)),
                    *(known(id(spec.script)) or learn(spec.script, self._named)),
                    *(known(id(spec.conditions)) or learn(spec.conditions, self._conditions)),
                    *(known(id(spec.limits)) or learn(spec.limits, self._bare)),
                )
            )
        return rows

    def _agent(self, agent: AgentIdentity) -> _Values:
        return (
            self._number(agent.model_dump_json(), _prefixed("metadata", agent.metadata)),
            self._number(json.dumps(agent.metadata, sort_keys=True, ensure_ascii=False)),
            _text(agent.name),
            agent.version and _text(agent.version),
        )

    def _route(self, route: Route) -> _Values:
        self.routes.add(_text(route.name))
        return *self._named(route), _text(route.protocol), _text(route.wire_codec)

    def _settings(self, asked: AgentSettings) -> _Values:
        number = self._number(asked.model_dump_json(), _prefixed("settings", asked.custom))
        return number, asked.bargeintype, asked.bargein, asked.kill_on_barge_in, asked.endpointing_ms

    def _conditions(self, path: Conditions) -> _Values:
        return (
            *self._named(path),
            *map(_text, (path.device, path.room, "+".join(path.noise) or "none", path.codec)),
            *(path.snr_db, path.echo_loss_db, path.echo_delay_ms, path.loss_pct, path.jitter_ms),
        )

    def _named(self, part: Route | Persona | Script | Conditions) -> _Values:
        return self._number(part.model_dump_json()), _text(part.name)

    def _bare(self, part: BaseModel) -> _Values:
        return (self._number(part.model_dump_json()),)

    def _number(self, body: str, factors: Iterable[_Values] = ()) -> int:
        digest = hashlib.blake2b(body.encode(), digest_size=16).digest()
        if digest not in self._numbers:
            number = self._numbers[digest] = len(self._numbers)
            self._new_parts.append((self._run_id, number, body))
            self._new_factors.extend((self._run_id, number, *factor) for factor in factors)
        return self._numbers[digest]


def _prefixed(prefix: str, factors: dict[str, Scalar]) -> Iterable[_Values]:
    for name, value in {storable(f"{prefix}.{name}"): value for name, value in factors.items()}.items():
        if isinstance(value, str):
            yield name, storable(value), None
        elif isinstance(value, bool) or (isinstance(value, int) and abs(value) > 2**53):
            # A double would round so large an integer, and merge two ids that differ.
            yield name, json.dumps(value), None
        else:
            yield name, None, float(value)


_CALLS = select(
    *calls.c["id", "run_id", "purpose", "seed", "repeat"], *(calls.c[f"{part}_part"] for part in _PARTS)
).where(calls.c.id.in_(bindparam("ids")))
_BODIES = select(spec_parts.c.number, spec_parts.c.body).where(
    spec_parts.c.run_id == bindparam("run_id"), spec_parts.c.number.in_(bindparam("numbers"))
)


def read_specs(connection: Connection, call_ids: Sequence[str]) -> dict[str, CallSpec]:
    rows = connection.execute(_CALLS, {"ids": call_ids}).all()
    specs = {}
    for run_id in {row.run_id for row in rows}:
        of_run = [row for row in rows if row.run_id == run_id]
        bodies = read_parts(connection, run_id, {n for row in of_run for n in row[-len(_PARTS) :]})
        for call_id, _, purpose, seed, repeat, *numbers in of_run:
            parts = {part: bodies[number] for part, number in zip(_PARTS, numbers, strict=True)}
            specs[call_id] = CallSpec(purpose=purpose, seed=seed, repeat=repeat, **parts)
    return specs


def read_parts(connection: Connection, run_id: str, numbers: Iterable[int]) -> dict[int, Any]:
    rows = connection.execute(_BODIES, {"run_id": run_id, "numbers": list(numbers)})
    return {number: json.loads(body) for number, body in rows}
