import numpy as np
import pytest

from reference_agent.sessions.linear import Linear


@pytest.mark.parametrize("rate_hz", [16000, 24000])
@pytest.mark.parametrize(("hz", "kept"), [(3300, 1), (4100, 0)])
def test_the_agent_hears_the_telephone_band_and_nothing_folds_into_it(rate_hz, hz, kept):
    tone = 8000 * np.sin(2 * np.pi * hz * np.arange(rate_hz) / rate_hz)

    heard = Linear(rate_hz).decode(tone.astype("<i2").tobytes())

    assert heard[100:].std() / tone.std() == pytest.approx(kept, abs=0.01)
