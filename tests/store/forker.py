"""Writers in processes of their own. They are forked from one that has loaded the kernels already."""

import itertools
import json
import os
import signal
import subprocess
import sys
import traceback
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from pipeline.store import chunks, segment
from tests.store.pattern import PatternWriter

ROOT = Path(__file__).parents[2]
STORE_SOURCES = str(Path(segment.__file__).parent)
LONGEST_LIFE_S = 120


class Forker:
    def __init__(self, directory):
        self._path = directory / "progress"
        self._committed = np.memmap(self._path, np.int64, "w+", shape=1)
        command = [sys.executable, "-m", "tests.store.forker", self._path]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen(command, cwd=ROOT, text=True, **pipes)

    @property
    def committed(self):
        """The newest writer has committed at least up to this index; 0 until it has written."""
        return int(self._committed[0])

    @contextmanager
    def writer(self, **job):
        """Takes the arguments of `_write`. The writer is killed at the end of the block."""
        pid = self._start(job)
        try:
            yield
        finally:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            self._expect_killed()

    def run_until_it_kills_itself(self, **job):
        self._start(job)
        self._expect_killed()

    def close(self):
        self._process.communicate(timeout=30)

    def _start(self, job):
        self._committed[0] = 0
        print(json.dumps(job), file=self._process.stdin, flush=True)
        return int(self._process.stdout.readline())

    def _expect_killed(self):
        print(file=self._process.stdin, flush=True)
        assert int(self._process.stdout.readline()) == -signal.SIGKILL


def _die_in(function, line_count):
    """At the nth line of the store that is run once this function has been entered."""
    lines, is_armed = itertools.count(1), False

    def trace(frame, event, _):
        nonlocal is_armed
        if not frame.f_code.co_filename.startswith(STORE_SOURCES):
            return None
        is_armed |= frame.f_code.co_qualname == function
        if event == "line" and is_armed and next(lines) == line_count:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace

    sys.settrace(trace)


def _write(committed, name, seed, first=0, die_in=None, only_updates=False, allowance_mib=2):
    signal.alarm(LONGEST_LIFE_S)
    if die_in:
        _die_in(*die_in)
    writer = PatternWriter(name, seed, first, allowance_mib * 2**20)
    while True:
        writer.update() if only_updates else writer.step()
        committed[0] = writer.count


def _serve(committed):
    chunks.GRACE_S = 0.0
    name = f"streamhub-test-warm-up-{os.getpid()}"
    warm_up = PatternWriter(name, 0)
    for _ in range(100):
        warm_up.step()
    warm_up.close()
    Path(segment.DIRECTORY, name).unlink()
    for line in sys.stdin:
        if not (pid := os.fork()):
            try:
                _write(committed, **json.loads(line))
            finally:
                traceback.print_exc()
                os._exit(1)
        print(pid, flush=True)
        # It is reaped only when asked, so that its pid cannot pass to another process before the kill.
        if not sys.stdin.readline():
            os.kill(pid, signal.SIGKILL)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


if __name__ == "__main__":
    _serve(np.memmap(sys.argv[1], np.int64, "r+", shape=1))
