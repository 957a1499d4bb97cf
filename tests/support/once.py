"""Works out only once what the calls on virtual time repeat: their callers and agents say the same things.

Each result is the real one, found by all the input that it depends on.
"""

import hashlib
from collections import namedtuple
from dataclasses import replace
from functools import partialmethod

import pytest

from reference_agent.hearing.recogniser import DecoderPool
from scenarios.timeline.speech import speech_in

_FOUND = {}
_take, _give_back = DecoderPool.take, DecoderPool.give_back
_Segment = namedtuple("_Segment", "word start_frame end_frame")


def _speech_in(*arrays, **options):
    key = hashlib.sha256(b"".join(each.tobytes() for each in arrays)).digest(), *options.items()
    if key not in _FOUND:
        _FOUND[key] = speech_in(*arrays, **options)
    return _FOUND[key].copy()


class _Stretch:
    """A decoder that does its work only when it is asked something that no decoder has been asked before."""

    def __init__(self, slot, cepstral_mean):
        self.slot, self.is_open = slot, True
        self._known, self._put_off = _FOUND.setdefault((slot.grammar, cepstral_mean), {}), []

    def _do(self, name, *args):
        self._known = self._known.setdefault((name, hash(args)), {})
        self._put_off.append((name, args))

    def _ask(self, name, *args):
        if name not in self._known:
            for step, given in self._put_off:
                getattr(self.slot.decoder, step)(*given)
                self.is_open = {"start_utt": True, "end_utt": False}.get(step, self.is_open)
            self._put_off.clear()
            answer = getattr(self.slot.decoder, name)(*args)
            self._known[name] = [*map(_copied, answer or ())] if name == "seg" else answer
        return self._known[name]

    reinit_feat, set_cmn = partialmethod(_do, "reinit_feat"), partialmethod(_do, "set_cmn")
    start_utt, end_utt = partialmethod(_do, "start_utt"), partialmethod(_do, "end_utt")
    process_raw = partialmethod(_do, "process_raw")
    n_frames, seg = partialmethod(_ask, "n_frames"), partialmethod(_ask, "seg")
    get_cmn = partialmethod(_ask, "get_cmn")


def _copied(segment):
    return _Segment(segment.word, segment.start_frame, segment.end_frame)


def _lend(pool, grammar, cepstral_mean):
    slot = _take(pool, grammar, cepstral_mean)
    return slot and replace(slot, decoder=_Stretch(slot, cepstral_mean))


def _take_back(pool, lent):
    if lent.decoder.is_open:
        lent.decoder.slot.decoder.end_utt()
    _give_back(pool, lent.decoder.slot)


@pytest.fixture
def each_sound_once(monkeypatch):
    """Not for calls on real time, where work that was put off would make a frame late."""
    for module in ("scenarios.timeline.sounds", "workers.engine.ear"):
        monkeypatch.setattr(f"{module}.speech_in", _speech_in)
    monkeypatch.setattr(DecoderPool, "take", _lend)
    monkeypatch.setattr(DecoderPool, "give_back", _take_back)
