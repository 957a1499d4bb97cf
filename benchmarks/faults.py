"""Planted faults against the scenarios, on virtual time: `uv run python -m benchmarks.faults`.

With no fault or scenario named, it prints tables of them all.
"""

import argparse
from dataclasses import fields, replace

from benchmarks.fault_tables import print_tables
from reference_agent.settings import Fault
from scenarios.record.recording import MarkReturned, Said
from scenarios.timeline.hearing import Hearing
from scenarios.verdict import Scoring
from tests.support.bench import MODES, SCENARIOS, Case, Placed, dial
from tests.support.faults import IGNORED_SETTINGS, ROWS
from tests.support.staged import result


def show(placed: Placed, scoring: Scoring, *, trace: bool) -> None:
    recording = placed.recording
    sounds = Hearing(recording, placed.spec.limits.audible_dbfs).sounds
    moments = [(sound.start_ms, f"agent   until {sound.end_ms:.0f}") for sound in sounds]
    for event in recording.events:
        if isinstance(event, Said):
            moments.append((event.start_ms, f"caller  until {event.end_ms:.0f} {event.intent}: {event.text}"))
        elif not isinstance(event, MarkReturned):
            moments.append((getattr(event, fields(event)[0].name), f"event   {event}"))
    for told in recording.trace if trace else ():
        moments.append((told.time_ms, f"trace   {told.model_dump(exclude={'at_ms'}, exclude_none=True)}"))
    for at_ms, text in sorted(moments, key=lambda moment: moment[0]):
        print(f"{at_ms:7.0f} {text}")
    for each in scoring.verdicts:
        print(f"  {each.check} at {each.start_ms:.0f}: {each.failure_kind or each.outcome}: {each.reason}")
    print(f"  {scoring.configuration}")


def chosen_cases(options: argparse.Namespace) -> list[Case]:
    """A fault's own calls, or a scenario's, with the given options laid over them."""
    given = {f.name: value for f in fields(Case) if (value := getattr(options, f.name)) is not None}
    planted = [row.case for row in ROWS] + [case for _, run in IGNORED_SETTINGS.values() for case in run]
    own = [
        case for case in planted if case.fault == options.fault and options.scenario in (None, case.scenario)
    ]
    return [replace(case, **given) for case in own or [Case(options.scenario)]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fault", choices=[fault.value for fault in Fault], metavar="NAME")
    parser.add_argument("--scenario", choices=SCENARIOS, metavar="NAME")
    parser.add_argument("--mode", choices=MODES)
    parser.add_argument("--preset")
    parser.add_argument("--persona")
    parser.add_argument("--style", choices=["scripted", "chatty"])
    parser.add_argument("--seed", type=int)
    parser.add_argument("--endpointing-ms", type=int)
    parser.add_argument("--reply-ms", type=int, help="the limit on reply latency")
    parser.add_argument("--no-trace", action="store_true")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("-v", "--verbose", action="store_true")
    options = parser.parse_args()
    if not (options.fault or options.scenario):
        raise SystemExit(print_tables(options.jobs))
    for case in chosen_cases(options):
        placed = dial(case)
        scoring = placed.scoring(trace=not options.no_trace)
        if options.verbose:
            show(placed, scoring, trace=not options.no_trace)
        print(
            f"{case.fault or 'fault-free'}, {case.scenario}, {case.mode}: {result(scoring)}: {scoring.reason}"
        )


if __name__ == "__main__":
    main()
