"""What passes between a worker and its call process."""

from dataclasses import dataclass, field

from orchestrator.spec import AgentSettings, Route
from presets.path import Stems
from scenarios.record.recording import Recording
from scenarios.script.model import Rules, Script
from scenarios.timeline.profile import Profile
from workers.engine.door import Overheard, Understood
from workers.protocols.base import Setup

# From this version on, an array's samples are written and read where they lie, with no copy under the GIL.
PICKLE_PROTOCOL = 5


@dataclass(frozen=True)
class Dial:
    id: str
    route: Route
    """With its secrets filled in."""
    script: Script
    rules: Rules
    stems: Stems
    until_s: float
    """When to hang up unless renewed, on the machine's monotonic clock."""
    settings: AgentSettings = field(default_factory=AgentSettings)
    guarded: bool = False
    """Whether an address that the agent names must be one that the service may connect to."""
    secret_names: frozenset[str] = frozenset()
    profile: Profile | None = None

    @property
    def setup(self) -> Setup:
        return Setup(self.id, self.route, self.settings, self.script)


@dataclass(frozen=True)
class Renew:
    ids: frozenset[str]
    until_s: float


@dataclass(frozen=True)
class Drop:
    ids: frozenset[str]


@dataclass(frozen=True)
class Connected:
    id: str


@dataclass(frozen=True)
class Finished:
    id: str
    recording: Recording
    start_s: float | None = None
    """When the stream began, on the machine's monotonic clock."""


@dataclass(frozen=True)
class Failed:
    """The call left nothing to judge."""

    id: str
    reason: str
    unreachable: bool = False
    retry_after_s: float | None = None
    """Set for a rate limit, which is waited out."""


@dataclass(frozen=True)
class Dropped:
    """Hung up on request, or because it was not renewed in time."""

    id: str


@dataclass(frozen=True)
class Lag:
    """How late the process has lately been with its ticks, leaving out the worst tenth."""

    lateness_ms: float


@dataclass(frozen=True)
class Interpret:
    """A live call asks what the agent has said, and what to do about it."""

    id: str
    overheard: Overheard
    start_s: float
    """When the stream began, on the machine's monotonic clock."""


@dataclass(frozen=True)
class Interpreted:
    id: str
    result: Understood | str
    """Or why the call cannot go on, with the fix."""


Order = Dial | Renew | Drop | Interpreted
Report = Connected | Finished | Failed | Dropped | Interpret
