import os
import time
from itertools import pairwise

import pytest

from presets.catalog import CODECS
from presets.model import _NAMES, Conditions
from workers.jobs.admission import (
    CODEC,
    ECHO_CONTROL,
    MOST_LISTENING,
    MOST_LOAD,
    PLAIN,
    WINDOW_S,
    Admission,
    Listening,
    Usage,
    cost_of,
    usage_of,
)

POLL_S = 0.05
DEAR = cost_of(Conditions(name="laptop", codec="opus", echo_loss_db=20, echo_control="webrtc"))


def simulate(cost, cpu_per_call, *, core=1.0, most=200, seconds=20):
    """The live calls after each poll, in a process that has `core` of a core. No call ends."""
    admission, held, counts, usage = Admission(), [], [], Usage(0, 0)
    for _ in range(round(seconds / POLL_S)):
        admission.observe(usage)
        for _ in range(min(admission.slots(held, POLL_S), most - len(held))):
            admission.connected(str(len(held)), cost)
            held.append(cost)
        cpu_s = min(len(held) * cpu_per_call, core) * POLL_S
        usage = Usage(usage.at_s + POLL_S, usage.cpu_s + cpu_s, usage.waited_s + cpu_s * (1 / core - 1))
        counts.append(len(held))
    return counts


def test_two_hundred_plain_calls_are_let_through_within_five_seconds_and_never_in_a_burst():
    counts = simulate(PLAIN, PLAIN, seconds=5)

    assert counts[-1] == 200
    assert counts[:20] == [*range(1, 21)]
    assert max(after - before for before, after in pairwise(counts)) == 5


@pytest.mark.parametrize(("cost", "slowness"), [(DEAR, 1), (DEAR, 0.5), (PLAIN, 3), (PLAIN, 6)])
def test_dear_calls_and_slow_machines_fill_the_process_to_its_limit_and_no_further(cost, slowness):
    load = simulate(cost, cost * slowness)[-1] * cost * slowness

    assert MOST_LOAD - 0.1 <= load <= MOST_LOAD + 0.01


def test_a_process_that_gets_half_a_core_is_not_given_more_than_that():
    assert 0.25 <= simulate(PLAIN, PLAIN, core=0.5)[-1] * PLAIN < 0.4


def test_a_machine_too_slow_for_any_load_takes_no_more_once_that_is_known_but_never_stands_idle():
    counts = simulate(DEAR, 2.0)

    assert counts[-1] == counts[round(1.5 * WINDOW_S / POLL_S)]
    assert Admission().slots([], POLL_S) == 1


def held_after(*lags_ms, talking=100, later_s=0):
    """How many of so many calls, once ended, are let back in."""
    admission, held = Admission(), []
    for number in range(talking):
        admission.connected(str(number), PLAIN)
    for lag_ms in lags_ms:
        admission.lagged(lag_ms)
    admission.observe(Usage(later_s, 0))
    while (slots := admission.slots(held, POLL_S)) and len(held) < 200:
        held += [PLAIN] * slots
    return len(held)


def test_a_process_that_lags_takes_fewer_calls_whatever_its_load_and_more_again_once_it_keeps_time():
    assert held_after(1) >= 200
    assert held_after(12) == 12
    assert held_after(40, 1) == pytest.approx(80, abs=1)
    assert held_after(40, 1, later_s=30) >= 200


def test_every_codec_and_echo_control_has_a_cost():
    assert (CODEC.keys(), ECHO_CONTROL.keys()) == (CODECS.keys(), set(_NAMES["echo_control"]))


def test_usage_is_the_cpu_time_that_the_process_has_had():
    assert usage_of(os.getpid()).cpu_s == pytest.approx(time.process_time(), abs=0.2)


@pytest.mark.parametrize("cost", [0.02, 0.08, 0.2])
def test_calls_that_follow_words_are_admitted_by_what_the_recogniser_takes(cost):
    listening, held, busy_s = Listening(), 1, 0.0
    for step in range(6000):
        busy_s += held * cost * 0.05
        held += min(1, listening.slots(held, busy_s, step * 0.05))
        held -= step % 200 == 199

    assert held + 1 == pytest.approx(MOST_LISTENING / cost, abs=1.5, rel=0.1)
