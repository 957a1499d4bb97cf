import pytest

from orchestrator.analysis.summary.neighbours import nearest_pass
from tests.support.simulated import write_run

FAILED = {"settings.vad": 1, "settings.gate": "on", "echo_loss_db": 10, "delay_ms": 0}


@pytest.mark.parametrize(
    ("further", "nearer"),
    [
        ({"settings.vad": 2, "settings.gate": "off"}, {"settings.gate": "off"}),
        ({"settings.vad": 2, "settings.gate": "off"}, {"persona": "brisk"}),
        ({"echo_loss_db": 30, "delay_ms": 200}, {"persona": "brisk"}),
        ({"persona": "brisk"}, {"endpointing_ms": 300}),
        ({"settings.vad": True}, {}),
        ({"scenario": "other"}, {"persona": "brisk", "preset": "car", "settings.vad": 2}),
    ],
)
def test_the_nearest_pass_is_of_the_same_scenario_and_differs_on_the_fewest_axes(db, further, nearer):
    calls = [FAILED | {"failure_kind": "hung-up"}, FAILED | further, FAILED | nearer, FAILED | nearer]
    run_id = write_run(db, calls, matrix={"matrix": {"echo_loss_db": [10, 30], "delay_ms": [0, 200]}})

    with db.read() as connection:
        assert nearest_pass(connection, f"{run_id}-1") == f"{run_id}-3"
