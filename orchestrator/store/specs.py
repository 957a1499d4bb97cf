"""Stores a run's CallSpecs with each shared part kept once, and puts them back together."""

import hashlib
import json
import secrets
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Connection, MetaData, Table, bindparam, select

from orchestrator.plan.spec import (
    AgentIdentity,
    AgentSettings,
    CallSpec,
    Route,
    Scalar,
    Shared,
    config_hasher,
)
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
WRITTEN_COLUMNS = {
    spec_parts.name: tuple(spec_parts.c.keys()),
    part_factors.name: tuple(part_factors.c.keys()),
    calls.name: _COLUMNS,
}
_ID_ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz"
_ID_LENGTH = 12
_text = lru_cache(maxsize=4096)(storable)


@dataclass
class Written:
    run_id: str
    count: int = 0
    test_count: int = 0
    routes: set[str] = field(default_factory=set)


def write_specs(connection: Connection, specs: Iterable[CallSpec], *, table_prefix: str = "") -> Written:
    """Writes the calls of a new run, whose own row is left to the caller."""
    maker = _RowMaker("".join(secrets.choice(_ID_ALPHABET) for _ in range(_ID_LENGTH)))
    remaining = iter(specs)
    while rows := maker.rows(islice(remaining, _BATCH)):
        for (name, columns), values in zip(WRITTEN_COLUMNS.items(), rows, strict=True):
            bulk_insert(connection, Table(table_prefix + name, MetaData()), columns, values)
    return maker.written


class _Described(Shared[tuple[_Values, BaseModel]]):
    """The columns made from each part of a kind, by its id. It holds the part, or the id could be reused."""

    def __init__(self, describe: Callable[[Any], _Values]) -> None:
        self._describe = describe

    def of(self, part: BaseModel) -> _Values:
        known = self.get(id(part))
        if known is None:
            known = self[id(part)] = self._describe(part), part
        return known[0]


class _RowMaker:
    def __init__(self, run_id: str) -> None:
        self.written = Written(run_id)
        self._run_id = run_id
        self._numbers: dict[bytes, int] = {}
        self._new_parts: list[_Values] = []
        self._new_factors: list[_Values] = []
        kinds = (
            self._agent,
            self._route,
            self._settings,
            self._named,
            self._named,
            self._conditions,
            self._bare,
        )
        self._described = [_Described(describe).of for describe in kinds]
        self._hashers: dict[object, Callable[[AgentSettings], str]] = {}
        self._hashes = Shared[str]()

    def rows(self, specs: Iterable[CallSpec]) -> list[list[_Values]]:
        """New rows for each table of WRITTEN_COLUMNS, or nothing if there are no calls."""
        of_agent, of_route, of_settings, of_persona, of_script, of_conditions, of_limits = self._described
        written, planned = self.written, CallState.PLANNED.value
        self._new_parts, self._new_factors = [], []
        rows: list[_Values] = []
        for spec in specs:
            written.count += 1
            written.test_count += spec.purpose == "test"
            agent, settings = of_agent(spec.agent), of_settings(spec.settings)
            config = agent[1], settings[0]  # The numbers of the metadata and of the settings.
            if config not in self._hashes:
                if config[0] not in self._hashers:
                    self._hashers[config[0]] = config_hasher(spec.agent)
                self._hashes[config] = self._hashers[config[0]](spec.settings)
            rows.append(
                (
                    *(f"{self._run_id}-{written.count}", self._run_id, written.count, planned),
                    *(spec.purpose, spec.seed, spec.repeat, self._hashes[config]),
                    *agent,
                    *of_route(spec.route),
                    *settings,
                    *of_persona(spec.persona),
                    *of_script(spec.script),
                    *of_conditions(spec.conditions),
                    *of_limits(spec.limits),
                )
            )
        return [self._new_parts, self._new_factors, rows] if rows else []

    def _agent(self, agent: AgentIdentity) -> _Values:
        return (
            self._number(agent.model_dump_json(), _prefixed("metadata", agent.metadata)),
            self._number(json.dumps(agent.metadata, sort_keys=True, ensure_ascii=False)),
            _text(agent.name),
            agent.version and _text(agent.version),
        )

    def _route(self, route: Route) -> _Values:
        self.written.routes.add(_text(route.name))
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
