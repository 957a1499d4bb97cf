"""Carries a run through to its end on this machine."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from threading import Event

from rich.console import Console

from api.cli.launches import note_launch
from api.cli.watching import Status, interruption, watch
from orchestrator.analysis.search.rounds import Strategy, advance, begin, conclude
from orchestrator.errors import AgentDown
from orchestrator.phrasing import counted, printable
from orchestrator.spec import Plan
from orchestrator.store.calls import runs
from orchestrator.store.calls.searches import HOLD, read_budget
from orchestrator.store.db.database import OUTAGES
from orchestrator.store.files.storage import storage_root
from scenarios.verdict import Outcome
from workers.context import JobContext
from workers.processes.agent import Agent, started_agent
from workers.processes.local import LocalWorkers, WorkerDied

POLL_S = 0.2


@contextmanager
def agent_here(plan: Plan, console: Console) -> Iterator[Agent]:
    """Keeps the plan's agent running, if it has a command. Enter it first: Ctrl-C then stops the wait."""
    if plan.launch:
        console.out("Starting the agent with agent.command", highlight=False)
    with started_agent(plan) as agent:
        yield agent


def run_here(context: JobContext, plan: Plan, console: Console) -> str:
    """Returns the run's id. Ctrl-C cancels it: live calls are hung up, and finished ones are kept."""
    has_failed = False

    def status() -> Status:
        nonlocal has_failed
        if plan.gate.baseline:
            from orchestrator.analysis.gate.rechecks import recheck  # Slow to load.

            recheck(context.db, run_id)
        now = runs.progress(context.db, run_id)
        if now.outcomes[Outcome.FAIL] and not has_failed:
            has_failed = True
            _show_first_failure(context, run_id, console)
        outcomes = {str(outcome): count for outcome, count in now.outcomes.items()}
        if not now.total:  # A replay has no test calls, so its progress is that of all its calls.
            total = plan.call_count + plan.control_count
            return Status(total, total - now.unfinished, now.live, now.unfinished, {}, now.waiting_for)
        return Status(now.total, now.done, now.live, now.unfinished, outcomes, now.waiting_for)

    with agent_here(plan, console) as agent, interruption() as interrupted:
        run_id = runs.create_run(context.db, plan, local=True)
        note_launch(context.settings, run_id, plan)
        counts = counted(plan.call_count, "call")
        counts += f" and {counted(plan.control_count, 'control call')}" if plan.control_count else ""
        counts += f", {plan.max_concurrent_calls} at a time"
        if budget := plan.gate.recheck_budget(plan.call_count):
            counts += f". The gate may add {counted(budget, 'recheck')}"
        console.out(f"Run {run_id}: {counts}", highlight=False)
        _work(context, run_id, status, interrupted, console, agent)
    return run_id


def _show_first_failure(context: JobContext, run_id: str, console: Console) -> None:
    """It can be listened to while the other calls go on."""
    from api.views.terminal import print_first_failure  # Slow to load.
    from orchestrator.analysis.summary.figures import failed_calls

    for call in failed_calls(context.db, run_id, limit=1):
        print_first_failure(console, call, storage_root(context.settings))


def run_search(context: JobContext, strategy: Strategy, source_id: str | None, console: Console) -> str:
    """As `run_here`. `source_id` is the run that the search sets out from."""

    def status() -> Status:
        if runs.progress(db, run_id).unfinished == HOLD:
            advance(db, run_id, strategy)
        with db.read() as connection:
            budget = read_budget(connection, run_id)
        now = runs.progress(db, run_id)
        done = budget.calls - now.live if budget else 0
        return Status(strategy.most_calls, done, now.live, now.unfinished, {}, now.waiting_for)

    db, plan = context.db, strategy.plan
    with agent_here(plan, console) as agent, interruption() as interrupted:
        run_id = begin(db, strategy, local=True, source_id=source_id)
        note_launch(context.settings, run_id, plan)
        counts = f"at most {counted(strategy.most_calls, 'call')}, {plan.control_count} of them control calls"
        console.out(printable(f"Run {run_id}: {plan.name}, in {counts}"), highlight=False)
        _work(context, run_id, status, interrupted, console, agent)
        conclude(db, run_id, strategy)
    return run_id


def _work(
    context: JobContext,
    run_id: str,
    status: Callable[[], Status],
    interrupted: Event,
    console: Console,
    agent: Agent,
) -> None:
    def checked() -> Status:
        workers.check()
        agent.check()
        return status()

    cancel = partial(runs.cancel_run, context.db, run_id)
    with LocalWorkers(context, run_id) as workers:
        try:
            watch(checked, cancel, interrupted, console, poll_s=POLL_S)
        except WorkerDied as error:
            console.out(f"The run broke: {error}.", highlight=False)
        except AgentDown as error:
            console.out(f"The run broke: {error}", highlight=False)
        finally:
            with suppress(*OUTAGES):  # A full database cannot take it, and the summary is still due.
                cancel()  # Does nothing to a run that has ended.
