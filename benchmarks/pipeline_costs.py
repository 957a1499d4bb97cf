"""What each stage of the path adds to a call's CPU, beside what admission assumes."""

import time

import numpy as np

from orchestrator.plan.matrix.library import load_persona, load_preset
from orchestrator.settings import Settings
from presets.bank import PathBank
from presets.model import FRAME_MS, Conditions
from workers.context import open_studio
from workers.jobs.admission import CODEC, ECHO_CONTROL, cost_of

CALLS, CALL_S, RATE_HZ = 8, 4, 8000
LINE = "Actually I need to change my appointment"


def measure_costs() -> dict[str, tuple[float, float]]:
    """Measured and assumed, in CPU seconds per call-second."""
    changes = {name: {"echo_control": name} for name, cost in ECHO_CONTROL.items() if cost}
    changes |= {name: {"codec": name} for name, cost in CODEC.items() if cost}
    changes["loss"] = {"loss_pct": 3}
    plain = (
        load_preset("speakerphone").draw(1).model_copy(update={"codec": "g711-ulaw", "echo_control": "off"})
    )
    paths = {name: plain.model_copy(update=change) for name, change in changes.items()}
    plain_cpu = _cpu(plain)
    return {name: (_cpu(path) - plain_cpu, cost_of(path) - cost_of(plain)) for name, path in paths.items()}


def _cpu(path: Conditions) -> float:
    stems = open_studio(Settings()).render_lines(load_persona("calm"), path, [LINE], seed=1, rate_hz=RATE_HZ)
    bank = PathBank(RATE_HZ)
    for _ in range(CALLS):
        bank.add(stems)
    speech = np.resize(stems.lines[LINE].samples, CALL_S * RATE_HZ)
    frames = speech.reshape(-1, 1, RATE_HZ * FRAME_MS // 1000).repeat(CALLS, axis=1)
    began_s = time.process_time()
    for voice, played in zip(frames, frames[::-1], strict=True):
        bank.process(voice, played)
    return (time.process_time() - began_s) / (CALLS * CALL_S)
