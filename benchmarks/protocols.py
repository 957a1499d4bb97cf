"""Holds every protocol to the same stop times and the same planted faults.

uv run python -m benchmarks.protocols stops     # on real sockets: needs a quiet machine
uv run python -m benchmarks.protocols faults    # on virtual time

`faults` makes one call for each fault, with the agent's full trace. Timing differs slightly between 8 and 16
kHz: at 16 kHz the caller's "s" and "t" are kept whole, and an agent that listens only to the telephone band
hears a longer gap there. docs/reference/protocols.md has the figures.
"""

import argparse
import sys
from contextlib import ExitStack

import numpy as np

from tests.support.bench import Case
from tests.support.conformance import (
    order,
    place_together,
    reference_scoring,
    stopwatch_scoring,
)
from tests.support.faults import ROWS, Row
from tests.support.scripts import script_of
from tests.support.sip import CUT_IN
from tests.support.staged import result
from tests.support.stopwatch import utterance
from tests.support.wires.base import all_wires
from workers.realtime.process import CallProcess

LIMIT_MS = 10
CALLS_AT_ONCE = 5
# What a protocol must have for each of these to be a fault at all.
_NEED_A_BUFFER = {"no-flush", "deaf-after-synthesis"}
_NEED_KEYS = {"dtmf", "protected-prompt"}


def stops(wires, calls: int) -> bool:
    rng, within = np.random.default_rng(1), True
    print("| Protocol | Calls measured | Median error, ms | Worst, ms |\n|---|---|---|---|")
    with CallProcess() as process:
        for wire in (wire for wire in wires if wire.stopwatch_class):
            batches = [_stop_errors_ms(process, wire, rng) for _ in range(max(calls // CALLS_AT_ONCE, 1))]
            errors_ms = np.concatenate(batches)
            measured = np.isfinite(errors_ms)
            figures = f"{np.median(errors_ms):.1f} | {errors_ms.max():.1f}"
            print(f"| `{wire.name}` | {measured.sum()} of {len(measured)} | {figures} |", flush=True)
            within &= bool(errors_ms.max() <= LIMIT_MS)
    return within


def _stop_errors_ms(process, wire, rng) -> list[float]:
    with ExitStack() as stack:
        known = {}
        for number in range(CALLS_AT_ONCE):
            stop_ms, cut_in_ms = rng.uniform(120, 780), int(rng.integers(400, 1200))
            script = script_of("interrupt", steps=[CUT_IN[0] | {"at": {"into_ms": cut_in_ms}}])
            agent = wire.live_stopwatch(stop_ms=stop_ms, ahead_ms=200, replies=(utterance((500,)),))
            dial = order(str(number), stack.enter_context(agent), script, limits={"max_call_s": 20})
            known[dial.id] = dial, stop_ms
        reports = place_together(process, [dial for dial, _ in known.values()])
    return [
        abs(
            (stopwatch_scoring(wire, reports[id_].recording, dial.script, dial.rules).stop_ms or np.inf)
            - stop_ms
        )
        for id_, (dial, stop_ms) in known.items()
    ]


def faults(wires, only: list[str]) -> bool:
    same = True
    for wire in wires:
        rows = [row for row in ROWS if _can_show(wire, row) and (not only or row.case.fault in only)]
        differing = 0
        for row in rows:
            scoring = reference_scoring(wire, row.case)
            if result(scoring) not in (*row.kinds, wire.own_kinds.get(row.case.fault)):
                differing += 1
                print(f"  {wire.name}, {row.name}: {result(scoring)}, not {row.kinds[0]}: {scoring.reason}")
        print(f"{wire.name}: {len(rows) - differing} of {len(rows)} as planted", flush=True)
        same &= not differing
    return same


def _can_show(wire, row: Row) -> bool:
    case: Case = row.case
    needs = {
        "words": not row.audible,
        "hotword": case.mode == "hotword",
        "clear": case.fault in _NEED_A_BUFFER,
        "keys": case.scenario in _NEED_KEYS,
    }
    return all(name in wire.shows for name, needed in needs.items() if needed)


def main() -> None:
    wires = {wire.name: wire for wire in all_wires()}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["stops", "faults"])
    parser.add_argument("--protocol", action="append", choices=list(wires), help="repeatable; all by default")
    parser.add_argument("--fault", action="append", default=[], help="repeatable; all by default")
    parser.add_argument("--calls", type=int, default=10, help="for each protocol's stop times")
    args = parser.parse_args()
    chosen = [wires[name] for name in args.protocol or wires]
    sys.exit(not (stops(chosen, args.calls) if args.what == "stops" else faults(chosen, args.fault)))


if __name__ == "__main__":
    main()
