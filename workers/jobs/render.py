"""The render job: makes a call's audio before it is dialled. Safe to repeat."""

import logging

from orchestrator.errors import InputError
from orchestrator.store import queue
from orchestrator.store.database import OUTAGES
from workers.jobs.context import JobContext
from workers.jobs.priority import promptly
from workers.stems import render_stems

log = logging.getLogger(__name__)


def render_call(context: JobContext, call_id: str) -> None:
    """In an outage it raises, and leaves the call to be rendered later."""
    if not queue.awaits_render(context.db, call_id):
        return
    try:
        # The dialler puts the stems together again, from the cache.
        render_stems(queue.load_spec(context.db, call_id), context.cache)
    except OUTAGES:
        raise
    except InputError as error:
        promptly(queue.fail_call, context.db, call_id, str(error))
    except Exception as error:
        log.exception("rendering call %s broke", call_id)
        promptly(queue.fail_call, context.db, call_id, f"talkover broke while rendering the call: {error!r}")
    else:
        promptly(queue.mark_rendered, context.db, [call_id])
