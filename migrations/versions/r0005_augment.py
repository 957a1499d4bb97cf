"""What a call drew of its persona's `augment`, among its factors."""

from migrations.versions.r0002_views import _VIEWS, _factor, _users_factors
from migrations.versions.r0003_timelines import _replace_view

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    pressure = _factor("cpu_pressure", "cpu_pressure", number="cpu_pressure")
    parts = _VIEWS["call_factors"], pressure, _users_factors("conditions_part")
    _replace_view("call_factors", " UNION ALL ".join(parts))
