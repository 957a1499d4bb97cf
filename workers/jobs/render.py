"""The render job: makes a call's audio before it is dialled. Safe to repeat."""

import logging

from orchestrator.errors import InputError
from orchestrator.spec import CallSpec
from orchestrator.store import queue
from orchestrator.store.db.database import OUTAGES
from workers.context import JobContext
from workers.jobs import crashes
from workers.priority import promptly

log = logging.getLogger(__name__)


def render_call(context: JobContext, call_id: str) -> None:
    """In an outage it raises, and leaves the call to be rendered later."""
    if not queue.awaits_render(context.db, call_id):
        return
    with crashes.watched(context.settings.cache_dir, f"render-{call_id}") as hopeless:
        if hopeless:
            reason = f"the worker died {crashes.MAX_DEATHS} times while rendering the call. {crashes.FIX}"
            promptly(queue.fail_call, context.db, call_id, reason)
        else:
            _render(context, call_id)


def _render(context: JobContext, call_id: str) -> None:
    try:
        spec = queue.load_spec(context.db, call_id)
        assert isinstance(spec, CallSpec)
        if (endpoint := spec.persona.endpoint) and not queue.is_local(context.db, call_id):
            from orchestrator.service.hosts import require_allowed  # Loads two HTTP clients.

            url, secret = endpoint
            require_allowed(url, [secret] if secret else [], context.settings, field="persona.voice.endpoint")
        context.studio.render(spec)  # The dialler puts the stems together again, from the cache.
    except OUTAGES:
        raise
    except InputError as error:
        promptly(queue.fail_call, context.db, call_id, str(error))
    except Exception as error:
        log.exception("rendering call %s broke", call_id)
        promptly(queue.fail_call, context.db, call_id, f"talkover broke while rendering the call: {error!r}")
    else:
        promptly(queue.mark_rendered, context.db, [call_id])
