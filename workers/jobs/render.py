"""The render job: makes a call's audio before it is dialled. Safe to repeat."""

import logging
from collections.abc import Sequence

from orchestrator.errors import InputError
from orchestrator.store import queue
from workers.jobs.context import JobContext
from workers.stems import render_stems

log = logging.getLogger(__name__)


def render_calls(context: JobContext, call_ids: Sequence[str]) -> None:
    for call_id in call_ids:
        spec = queue.load_spec(context.db, call_id)
        try:
            render_stems(spec, context.cache)  # The dialler puts them together again, from the cache.
        except InputError as error:
            queue.fail_call(context.db, call_id, str(error))
        except Exception as error:
            log.exception("rendering call %s broke", call_id)
            queue.fail_call(context.db, call_id, f"talkover broke while rendering the call: {error!r}")
        else:
            queue.mark_rendered(context.db, [call_id])
