"""Which session answers at which path."""

from importlib import import_module
from pkgutil import iter_modules

from reference_agent import sessions
from reference_agent.sessions.base import Session


def mounted() -> dict[str, type[Session]]:
    """A module of `sessions` that is served over WebSocket lists its paths in `SESSIONS`."""
    modules = (import_module(each.name) for each in iter_modules(sessions.__path__, f"{sessions.__name__}."))
    return {path: kind for module in modules for path, kind in getattr(module, "SESSIONS", {}).items()}
