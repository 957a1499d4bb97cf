"""Shares two cores between tests that wait on real time and tests that only compute.

Two of the test processes take the files that only compute, at the lowest priority, so they fill the time
in which the others wait and never make them late.
"""

import compileall
import gc
import os

import pytest
from xdist.scheduler import LoadFileScheduling

_COMPUTING_WORKERS = ("gw0", "gw1")
_ONLY_COMPUTES = (
    *("tests/scenarios/", "tests/presets/", "tests/personas/", "tests/orchestrator/analysis/"),
    *("tests/workers/engine/", "tests/workers/recorded/", "tests/workers/conformance/test_same_verdicts"),
)
# These take minutes, so the run would end late if they began late.
_FIRST = (
    *(
        "examples/test_pipecat.py",
        "test_mrcp_connection.py",
        "test_wheel.py",
        "test_compose.py",
        "test_worker.py",
        "test_serve.py",
    ),
    *("test_run.py", "test_check.py", "test_null_agents.py", "test_habits.py", "test_faults_"),
    "tests/api/cli/",
)


def only_computes():
    """Whether this is one of those processes."""
    has_lanes = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 0)) > len(_COMPUTING_WORKERS)
    return has_lanes and os.environ["PYTEST_XDIST_WORKER"] in _COMPUTING_WORKERS


class _Lanes(LoadFileScheduling):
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
        # Where Python is told to write no bytecode, each of the tests' many processes would compile anew.
        for package in config.rootpath.glob("*/__init__.py"):
            compileall.compile_dir(package.parent, quiet=1)
    # Idle BLAS threads spin. The test processes inherit this.
    os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    if only_computes():
        os.nice(19)


def pytest_collection_finish():
    # A full collection over every imported module would stall a test that keeps time.
    gc.freeze()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    return _Lanes(config, log)
