"""Carries a run through to its end on this machine."""

from functools import partial

from rich.console import Console

from api.cli.watching import Status, interruption, watch
from orchestrator.plan.spec import Plan
from orchestrator.store import runs
from workers.jobs.context import JobContext
from workers.local import LocalWorkers, WorkerDied

POLL_S = 0.2


def run_here(context: JobContext, plan: Plan, console: Console) -> str:
    """Returns the run's id. Ctrl-C cancels it: live calls are hung up, and finished ones are kept."""

    def status() -> Status:
        workers.check()
        now = runs.progress(context.db, run_id)
        outcomes = {str(outcome): count for outcome, count in now.outcomes.items()}
        if not now.total:  # A replay has no test calls, so its progress is that of all its calls.
            total = plan.call_count + plan.control_count
            return Status(total, total - now.unfinished, now.live, now.unfinished, {})
        return Status(now.total, now.done, now.live, now.unfinished, outcomes)

    with interruption() as interrupted:
        run_id = runs.create_run(context.db, plan, local=True)
        cancel = partial(runs.cancel_run, context.db, run_id)
        counts = f"{plan.call_count} calls and {plan.control_count} control calls"
        console.out(f"Run {run_id}: {counts}, {plan.max_concurrent_calls} at a time", highlight=False)
        with LocalWorkers(context, run_id) as workers:
            try:
                watch(status, cancel, interrupted, console, poll_s=POLL_S)
            except WorkerDied as error:
                console.out(f"The run broke: {error}.", highlight=False)
            finally:
                cancel()  # Does nothing to a run that has ended.
    return run_id
