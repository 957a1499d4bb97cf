import numpy as np
import pytest

from presets.path import Stems, Transport
from scenarios.record.recording import Said
from workers.engine.call import suppressed_share

PER_MS = 8


@pytest.mark.parametrize(
    ("gone_ms", "share"), [((0, 0), 0), ((1000, 2000), 0.5), ((0, 300), 0.5), ((0, 2000), 1)]
)
@pytest.mark.parametrize(("gain_db", "delay_ms", "lag_samples"), [(0, 0, 0), (-30, 200, 80)])
def test_the_share_is_that_of_the_line_or_its_start_whatever_the_gain_and_delay(
    gone_ms, share, gain_db, delay_ms, lag_samples
):
    line = Said(1000, 3000, "Hold on", "cut-in", 0, delay_ms=delay_ms)
    tone = 0.3 * np.sin(np.arange(2000 * PER_MS) * 0.3)
    spoken, sent = np.zeros(4000 * PER_MS, np.float32), np.zeros(4000 * PER_MS, np.int16)
    spoken[1000 * PER_MS - lag_samples :][: len(tone)] = tone
    tone[gone_ms[0] * PER_MS : gone_ms[1] * PER_MS] /= 30
    sent[(1000 + delay_ms) * PER_MS :][: len(tone)] = tone * 32768 * 10 ** (gain_db / 20)
    stems = Stems(8000, {}, gain_db=gain_db, lag_samples=lag_samples, transport=Transport(delay_ms=delay_ms))

    assert suppressed_share(line, spoken, sent, stems) == share
