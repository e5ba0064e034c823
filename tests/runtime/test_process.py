"""A process gives freed memory back to the system."""

import subprocess
import sys
from contextlib import contextmanager

import psutil

from tests.support.waiting import wait_until

MIB = 2**20
LEAVE_HOLES = """
import sys
from pipeline.runtime import process

blocks = [b"x" * 60_000 for _ in range(2000)]
pins = blocks[::50] + blocks[-1:]
del blocks
print(flush=True)
input()
process.TRIM_PERIOD_S = 0.05
process.keep_heap_trimmed()
input()
"""
ANSWER_IN_THREADS = """
import threading
from pipeline.runtime import process

def answer():
    for _ in range(2):  # The first teaches glibc to take blocks of this size from a heap.
        b"x" * size_bytes
    answered.wait()
    threading.Event().wait()

print(flush=True)
input()
size_bytes, answered = 20 * 2**20, threading.Barrier(2)
process.TRIM_PERIOD_S = 0.05
process.keep_heap_trimmed()
for _ in range(6):
    threading.Thread(target=answer, daemon=True).start()
    answered.wait()
print(flush=True)
input()
"""


@contextmanager
def resumed(script):
    """Yields the process, once told to go on from its first pause, and its resident bytes at that pause."""
    command = [sys.executable, "-c", script]
    with psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        try:
            process.stdout.readline()
            before_bytes = process.memory_info().rss
            process.stdin.write(b"\n")
            yield process, before_bytes
        finally:
            process.kill()


def test_threads_that_have_answered_keep_none_of_the_memory():
    with resumed(ANSWER_IN_THREADS) as (process, before_bytes):
        process.stdout.readline()
        wait_until(lambda: process.memory_info().rss < before_bytes + 10 * MIB)


def test_memory_that_was_freed_below_the_top_of_the_heap_goes_back_to_the_system():
    with resumed(LEAVE_HOLES) as (process, before_bytes):
        wait_until(lambda: process.memory_info().rss < before_bytes - 100 * MIB)
