import os
import subprocess
import sys
import time

from workers.jobs.pressure import SATURATED, pressure_since, waiting_so_far


def test_more_busy_loops_than_cores_saturate_the_host():
    if not (start := waiting_so_far()):
        assert pressure_since(start) is None
        return
    loops = [subprocess.Popen([sys.executable, "-c", "while 1: 0"]) for _ in range(2 * os.cpu_count())]
    try:
        time.sleep(0.3)
        start = waiting_so_far()
        time.sleep(0.5)
        assert SATURATED <= pressure_since(start) <= 1
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()
