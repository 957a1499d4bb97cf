"""Shares two cores between tests that wait on real time and tests that only compute.

Two of the test processes take the files that only compute, at a low priority, so they fill the time
in which the others wait and never make them late.
"""

import compileall
import gc
import os
import sys

import pytest
from threadpoolctl import threadpool_limits
from xdist.scheduler import LoadGroupScheduling

_COMPUTING_WORKERS = ("gw0", "gw1")
_ONLY_COMPUTES = (
    *("tests/scenarios/", "tests/presets/", "tests/personas/", "tests/docs/", "tests/migrations/"),
    *("tests/orchestrator/analysis/", "tests/orchestrator/plan/", "tests/orchestrator/service/"),
    *("tests/workers/engine/", "tests/workers/recorded/", "tests/workers/render/"),
    *(f"tests/reference_agent/test_{name}.py" for name in ("core", "ears", "conversation")),
    *(f"tests/api/web/test_{name}.py" for name in ("run_page", "runs", "history_page")),
    *("tests/workers/protocols/test_", "tests/workers/protocols/sip/", "tests/workers/protocols/mrcp/"),
    *("tests/workers/conformance/test_same_verdicts", "tests/workers/check/test_diagnosis.py"),
)
_ALONE = "alone"
# These take minutes, so the run would end late if they began late.
_FIRST = (
    *(_ALONE, "test_worker.py", "test_run.py", "test_installed.py", "test_check.py", "test_traced_bot.py"),
    *("test_null_agents.py", "test_habits.py", "test_same_verdicts.py", "test_door.py", "test_faults_"),
    *("test_reference_agent.py", "personas/test_library.py", "gate/test_rechecks.py", "test_cold_starts.py"),
    *("tests/api/cli/", "tests/examples/", "test_bad_agents.py", "test_journey.py"),
    *("tests/workers/realtime/", "tests/workers/jobs/", "test_openapi.py"),
)


def only_computes():
    """Whether this is one of those processes."""
    has_lanes = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 0)) > len(_COMPUTING_WORKERS)
    return has_lanes and os.environ["PYTEST_XDIST_WORKER"] in _COMPUTING_WORKERS


class _Lanes(LoadGroupScheduling):
    def _split_scope(self, nodeid):
        """Tests that run alone go one after another, so the other lanes are emptied only once."""
        if super()._split_scope(nodeid) != nodeid:
            return _ALONE
        file, _, name = nodeid.partition("::")
        # PostgreSQL is told to end a transaction that idles, as one does that waits for a core.
        return f"postgresql {file}" if "postgresql" in name and file.startswith(_ONLY_COMPUTES) else file

    def _assign_work_unit(self, node):
        computes = node.gateway.id in _COMPUTING_WORKERS
        own = [file for file in self.workqueue if file.startswith(_ONLY_COMPUTES) == computes]
        others = (each for each in self.nodes if each.gateway.id not in _COMPUTING_WORKERS)
        if not own and computes and not all(each.shutting_down for each in others):
            node.shutdown()
            return
        ranks = {
            file: next((n for n, part in enumerate(_FIRST) if part in file), len(_FIRST)) for file in own
        }
        if ranks:
            self.workqueue.move_to_end(min(ranks, key=ranks.get), last=False)
        super()._assign_work_unit(node)


def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        # Or each lane would compile the same files at the same time.
        for package in config.rootpath.glob("*/__init__.py"):
            compileall.compile_dir(package.parent, quiet=1)
    # Idle BLAS threads spin. The test processes inherit this.
    os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    threadpool_limits(1)  # This one has loaded NumPy already.
    if only_computes():
        os.nice(10)
    # Where Python is told to write no bytecode, each of the tests' many processes would compile anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False


def pytest_collection():
    gc.disable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker(_ALONE):
            item.add_marker(pytest.mark.xdist_group(_ALONE))


def pytest_collection_finish():
    # A full collection over every imported module would stall a test that keeps time.
    gc.freeze()
    gc.set_threshold(100_000 if only_computes() else 10_000)
    gc.enable()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    return _Lanes(config, log)
