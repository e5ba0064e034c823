import subprocess
import sys

import psutil

from tests.support.waiting import wait_until

MIB = 2**20
LEAVE_HOLES = """
import sys
from pipeline.bus import heap

blocks = [b"x" * 60_000 for _ in range(2000)]
pins = blocks[::50] + blocks[-1:]
del blocks
print(flush=True)
input()
heap.TRIM_PERIOD_S = 0.05
heap.keep_heap_trimmed()
input()
"""


def test_memory_that_was_freed_below_the_top_of_the_heap_goes_back_to_the_system():
    command = [sys.executable, "-c", LEAVE_HOLES]
    with psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        try:
            process.stdout.readline()
            before_bytes = process.memory_info().rss
            process.stdin.write(b"\n")
            wait_until(lambda: process.memory_info().rss < before_bytes - 100 * MIB)
        finally:
            process.kill()
