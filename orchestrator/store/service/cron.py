"""Five-field cron expressions, read in a time zone."""

from datetime import UTC, datetime
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from orchestrator.problems import Problems, refusal, shown

MAX_CRON_CHARS = 200

_FIVE_FIELDS = "write minute, hour, day of month, month and day of week, such as '0 2 * * MON-FRI'"
_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
# By the words that cronsim blames a field with.
_RANGES = {
    "minute": "use minutes from 0 to 59",
    "hour": "use hours from 0 to 23",
    "day-of-month": "use days from 1 to 31 that occur in the months given",
    "month": "use months from 1 to 12, or JAN to DEC",
    "day-of-week": "use days from 0 to 7, or SUN to SAT",
}


def next_tick(cron: str, timezone: str, after: datetime) -> datetime:
    """The first tick later than `after`, in UTC. Raises InputError for the fields `cron` and `timezone`."""
    problems = Problems()
    with problems.gather():
        _require_cron(cron)
    with problems.gather():
        zone = _zone(timezone)
    problems.raise_any()
    for local in CronSim(cron, after.astimezone(zone)):
        # In the hour that repeats when clocks go back, cronsim offers that hour's first, past, occurrence.
        if (tick := local.astimezone(UTC)) > after:
            return tick
    raise refusal("cron", f"{shown(cron)} never fires", "choose days and months that occur together")


def _require_cron(cron: str) -> None:
    if len(cron) > MAX_CRON_CHARS:
        raise refusal("cron", f"it is longer than {MAX_CRON_CHARS} characters", "use ranges and steps")
    fields = cron.split()
    if spelled_out := _SHORTHANDS.get(cron.strip().lower()):
        raise refusal("cron", f"the shorthand {shown(cron)} is not taken", f"write '{spelled_out}'")
    if len(fields) != 5:
        fix = f"leave out seconds and years: {_FIVE_FIELDS}" if len(fields) > 5 else _FIVE_FIELDS
        raise refusal("cron", f"expected five fields, found {len(fields)} in {shown(cron)}", fix)
    try:
        CronSim(cron, datetime.fromtimestamp(0, UTC))
    except CronSimError as error:
        field = str(error).removeprefix("Bad ")
        cause = f"the {field} field of {shown(cron)} is not valid"
        raise refusal("cron", cause, _RANGES.get(field, _FIVE_FIELDS)) from None


def _zone(name: str) -> ZoneInfo:
    if name in _zone_names():
        return ZoneInfo(name)
    spellings = {each.lower(): each for each in _zone_names()}
    # People write the city alone.
    spellings = {each.rpartition("/")[2]: zone for each, zone in spellings.items()} | spellings
    close = get_close_matches(name[:80].lower().replace(" ", "_"), spellings, cutoff=0.75)
    fix = (
        " or ".join(dict.fromkeys(spellings[each] for each in close)) or "a name such as Europe/Berlin or UTC"
    )
    raise refusal("timezone", f"{shown(name)} is not an IANA time zone", f"use {fix}")


@cache
def _zone_names() -> tuple[str, ...]:
    # The system's own list also has `localtime`, which differs from one server to the next.
    return tuple(files("tzdata").joinpath("zones").read_text(encoding="utf-8").split())
