import hashlib

import pytest

from scenarios.timeline.speech import speech_in

_FOUND = {}


def _speech_in_once(*arrays, **options):
    key = hashlib.sha256(b"".join(each.tobytes() for each in arrays)).digest(), *options.items()
    if key not in _FOUND:
        _FOUND[key] = speech_in(*arrays, **options)
    return _FOUND[key].copy()


@pytest.fixture(autouse=True)
def _each_sound_is_classified_once(monkeypatch):
    """These agents say the same things in call after call, and the detector is a pure function."""
    for module in ("scenarios.timeline.sounds", "workers.engine.ear"):
        monkeypatch.setattr(f"{module}.speech_in", _speech_in_once)
