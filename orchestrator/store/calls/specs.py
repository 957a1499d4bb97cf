"""Stores a run's specs with each shared part kept once, and puts them back together."""

import hashlib
import json
import secrets
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import islice
from operator import attrgetter
from typing import Any

import orjson
from pydantic import BaseModel
from sqlalchemy import Connection, MetaData, Table, bindparam, func, select

from orchestrator.plan.calls import PARTS, Drafts, as_drafts
from orchestrator.spec import (
    AUGMENT,
    NO_AUDIO,
    AgentIdentity,
    AgentSettings,
    CallSpec,
    Plan,
    RecordingSpec,
    Route,
    Scalar,
    Spec,
    SpecT,
    TextSpec,
    config_hasher,
)
from orchestrator.store.db.database import bulk_insert
from orchestrator.store.schema.columns import storable
from orchestrator.store.schema.factors import Source, factor_names
from orchestrator.store.schema.tables import CallKind, CallState, calls, part_factors, spec_parts
from personas.model import Persona
from presets.model import Conditions, label_of
from scenarios.script.cases import TextScript
from scenarios.script.model import Script

_Values = tuple[object, ...]
_BATCH_ROWS, _BATCH_CHARS = 5_000, 2_000_000
_PARTS_KEPT = 50_000
REAL_CALL = "real-call"
"""The scenario under which a recording is listed."""
_PATH_NAMES = ("preset", "device", "room", "noise", "codec")
_PATH_VALUES, _SETTINGS = factor_names(Source.PATH), factor_names(Source.SETTINGS)
_path_values, _settings_values = attrgetter(*_PATH_VALUES), attrgetter(*_SETTINGS)
_COLUMNS = (
    *("id", "run_id", "position", "purpose", "seed", "repeat", "config_hash"),
    *("agent_part", "metadata_part", "agent", "agent_version"),
    *("route_part", "route", "protocol", "wire_codec"),
    *("settings_part", *_SETTINGS),
    *("persona_part", "persona"),
    *("script_part", "scenario", "kind", "state", "perturbation", "case_name"),
    *("conditions_part", *_PATH_NAMES),
    *_PATH_VALUES,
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


@dataclass(frozen=True)
class Written:
    run_id: str
    count: int
    test_count: int
    routes: set[str]


def write_specs(connection: Connection, plan: Plan, *, table_prefix: str = "") -> Written:
    """Writes the calls of a new run, whose own row is left to the caller."""
    run_id = "".join(secrets.choice(_ID_ALPHABET) for _ in range(_ID_LENGTH))
    return _Writer(connection, table_prefix, run_id).write(as_drafts(plan.calls))


def append_specs(connection: Connection, plan: Plan, run_id: str) -> list[str]:
    """Writes further calls of a run, which the caller has locked. Returns their ids."""
    last = connection.execute(select(func.max(calls.c.position)).where(calls.c.run_id == run_id)).scalar_one()
    parts = connection.execute(select(func.count()).where(spec_parts.c.run_id == run_id)).scalar_one()
    written = _Writer(connection, "", run_id, last, parts).write(as_drafts(plan.calls))
    return [f"{run_id}-{last + number}" for number in range(1, written.count + 1)]


def _columns_of(make: Callable[[Any], Any], describe: Callable[[Any], _Values]) -> Callable[[Any], _Values]:
    """From a part's key to its columns. Only those are remembered, since the part itself may be large."""
    return lru_cache(_PARTS_KEPT)(lambda key: describe(make(key)))


class _Writer:
    def __init__(
        self,
        connection: Connection,
        table_prefix: str,
        run_id: str,
        calls_before: int = 0,
        parts_before: int = 0,
    ) -> None:
        self._connection = connection
        self._tables = [Table(table_prefix + name, MetaData()) for name in WRITTEN_COLUMNS]
        self._run_id, self._calls_before, self._parts_before = run_id, calls_before, parts_before
        self._routes: set[str] = set()
        self._numbers: dict[bytes, int] = {}
        self._new_parts: list[_Values] = []
        self._new_factors: list[_Values] = []
        self._new_calls: list[_Values] = []
        self._new_chars = 0

    def write(self, drafts: Drafts) -> Written:
        make_agent, make_route, make_settings, make_persona, make_script, make_path, make_limits = (
            drafts.makers
        )
        make_settings = lru_cache(1)(make_settings)  # The hash needs them too.
        of_agent = _columns_of(make_agent, self._agent)
        of_route = _columns_of(make_route, self._route)
        of_settings = _columns_of(make_settings, self._settings)
        of_persona = _columns_of(make_persona, self._persona)
        of_script = _columns_of(make_script, self._script)
        of_conditions = _columns_of(make_path, self._conditions)
        of_limits = _columns_of(make_limits, self._bare)
        hasher = cache(lambda agent: config_hasher(make_agent(agent)))
        hash_of = lru_cache(_PARTS_KEPT)(lambda agent, settings: hasher(agent)(make_settings(settings)))
        run_id, count, test_count = self._run_id, 0, 0
        for count, (purpose, seed, repeat, keys) in enumerate(drafts.each(), 1):
            agent, route, settings, persona, script, conditions, limits = keys
            test_count += purpose == "test"
            position = self._calls_before + count
            row = (
                *(f"{run_id}-{position}", run_id, position, purpose, seed, repeat),
                hash_of(agent, settings),
                *of_agent(agent),
                *of_route(route),
                *of_settings(settings),
                *of_persona(persona),
                *of_script(script),
                *of_conditions(conditions),
                *of_limits(limits),
            )
            self._new_calls.append(row)
            if count % _BATCH_ROWS == 0 or self._new_chars > _BATCH_CHARS:
                self._flush()
        self._flush()
        return Written(run_id, count, test_count, self._routes)

    def _flush(self) -> None:
        batches = self._new_parts, self._new_factors, self._new_calls
        for table, columns, rows in zip(self._tables, WRITTEN_COLUMNS.values(), batches, strict=True):
            bulk_insert(self._connection, table, columns, rows)
        self._new_parts, self._new_factors, self._new_calls, self._new_chars = [], [], [], 0

    def _agent(self, agent: AgentIdentity) -> _Values:
        return (
            self._number(agent.model_dump_json(), _prefixed("metadata", agent.metadata)),
            self._number(json.dumps(agent.metadata, sort_keys=True, ensure_ascii=False)),
            _text(agent.name),
            agent.version and _text(agent.version),
        )

    def _route(self, route: Route | str) -> _Values:
        if isinstance(route, str):
            # Of a recording's route only the name is known.
            return None, _text(route), "none", "unknown"
        self._routes.add(_text(route.name))
        return *self._named(route), _text(route.protocol), _text(route.wire_codec)

    def _settings(self, asked: AgentSettings) -> _Values:
        number = self._number(asked.model_dump_json(), _prefixed("settings", asked.custom))
        return number, *_settings_values(asked)

    def _persona(self, persona: Persona | None) -> _Values:
        return self._named(persona) if persona else (None, NO_AUDIO["persona"])

    def _conditions(self, path: Conditions | None) -> _Values:
        if path is None:
            return None, *map(NO_AUDIO.get, (*_PATH_NAMES, *_PATH_VALUES))
        # A run may draw one of these for every call, and orjson is the quicker by far.
        return (
            self._number(
                orjson.dumps(vars(path)).decode(),
                _prefixed(AUGMENT, dict(path.augment)) if path.augment else (),
            ),
            *_path_names(path.name, path.device, path.room, path.noise, path.codec),
            *_path_values(path),
        )

    def _script(self, script: Script | TextScript | None) -> _Values:
        if script is None:
            return None, REAL_CALL, CallKind.RECORDING.value, CallState.PLANNED.value, None, None
        if isinstance(script, Script):
            return *self._named(script), CallKind.AUDIO.value, CallState.PLANNED.value, None, None
        # There is nothing to render.
        kind, state = CallKind.TEXT.value, CallState.READY.value
        return *self._named(script), kind, state, script.perturbation, _text(script.case.label)

    def _named(self, part: Route | Persona | Script | TextScript) -> _Values:
        return self._number(part.model_dump_json()), _text(part.name)

    def _bare(self, part: BaseModel) -> _Values:
        return (self._number(part.model_dump_json()),)

    def _number(self, body: str, factors: Iterable[_Values] = ()) -> int:
        digest = hashlib.blake2b(body.encode(), digest_size=16).digest()
        if digest not in self._numbers:
            number = self._numbers[digest] = self._parts_before + len(self._numbers)
            self._new_chars += len(body)
            self._new_parts.append((self._run_id, number, body))
            self._new_factors.extend((self._run_id, number, *factor) for factor in factors)
        return self._numbers[digest]


@lru_cache(maxsize=4096)
def _path_names(name: str, device: str, room: str, noise: tuple[str, ...], codec: str) -> _Values:
    return tuple(
        map(storable, (name, device, label_of(room), "+".join(map(label_of, noise)) or "none", codec))
    )


def _prefixed(prefix: str, factors: dict[str, Scalar]) -> Iterable[_Values]:
    for name, value in {storable(f"{prefix}.{name}"): value for name, value in factors.items()}.items():
        if isinstance(value, str):
            yield name, storable(value), None
        elif isinstance(value, bool) or (isinstance(value, int) and abs(value) > 2**53):
            # A double would round so large an integer, and merge two ids that differ.
            yield name, json.dumps(value), None
        else:
            yield name, None, float(value)


_MODELS: dict[str, type[Spec]] = {
    CallKind.AUDIO: CallSpec,
    CallKind.TEXT: TextSpec,
    CallKind.RECORDING: RecordingSpec,
}
_OF_RECORDING = [name for name in RecordingSpec.model_fields if name not in Spec.model_fields]
_CALLS = select(
    *calls.c["id", "run_id", "kind", "purpose", "seed", "repeat", *_OF_RECORDING],
    *(calls.c[f"{part}_part"] for part in PARTS),
).where(calls.c.id.in_(bindparam("ids")))
_BODIES = select(spec_parts.c.number, spec_parts.c.body).where(
    spec_parts.c.run_id == bindparam("run_id"), spec_parts.c.number.in_(bindparam("numbers"))
)


def read_spec(connection: Connection, call_id: str, model: type[SpecT]) -> SpecT:
    """Of a call that is known to exist, and to be of this kind."""
    spec = read_specs(connection, [call_id])[call_id]
    assert isinstance(spec, model)
    return spec


def read_specs(connection: Connection, call_ids: Sequence[str]) -> dict[str, Spec]:
    rows = connection.execute(_CALLS, {"ids": call_ids}).all()
    specs: dict[str, Spec] = {}
    for run_id in {row.run_id for row in rows}:
        of_run = [row for row in rows if row.run_id == run_id]
        bodies = read_parts(connection, run_id, {n for row in of_run for n in row[-len(PARTS) :]})
        for row in of_run:
            fields = {"purpose": row.purpose, "seed": row.seed, "repeat": row.repeat}
            fields |= {
                part: bodies[n] for part, n in zip(PARTS, row[-len(PARTS) :], strict=True) if n is not None
            }
            if row.kind == CallKind.RECORDING:
                fields |= {name: getattr(row, name) for name in _OF_RECORDING}
            specs[row.id] = _MODELS[row.kind].model_validate(fields)
    return specs


def read_parts(connection: Connection, run_id: str, numbers: Iterable[int]) -> dict[int, Any]:
    # A run of text calls may have more parts than a statement takes values.
    left, bodies = iter(numbers), {}
    while batch := list(islice(left, _BATCH_ROWS)):
        rows = connection.execute(_BODIES, {"run_id": run_id, "numbers": batch})
        bodies.update({number: json.loads(body) for number, body in rows})
    return bodies
