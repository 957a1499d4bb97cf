import numpy as np

from presets.g711 import decode_ulaw
from reference_agent.sip.rtp import RtpEnd
from tests.support.sip import rtp

LOUD = b"\x10" * 160


def test_lost_packets_are_made_up_so_that_the_agents_time_keeps_up_and_late_ones_are_dropped():
    end = RtpEnd()
    heard = np.concatenate([each for n in (0, 3, 1, 4) for each in end.hear(rtp(n, 160 * (n - 2), LOUD))])

    assert len(heard) == 5 * 160
    assert abs(heard[479]) < abs(heard[160]) == abs(decode_ulaw(np.uint8([0x10]))[0])


def test_each_press_of_a_key_counts_once():
    end = RtpEnd()
    presses = [rtp(n, 8000 * (n // 7), b"\x0b\x0a\0\xa0", kind=101) for n in range(14)]

    assert [key for packet in presses for key in end.hear(packet)] == ["#", "#"]


def test_time_passes_when_the_caller_sends_nothing_and_is_not_counted_again():
    end = RtpEnd()
    end.hear(rtp(0, 0, LOUD))

    assert [end.starved() is not None for _ in range(50)] == [False] * 30 + [True] * 20
    assert sum(map(len, end.hear(rtp(1, 8000, LOUD)))) == 160
