"""The ingest of one source. supervisord runs it."""

import argparse
import os
from contextlib import suppress
from functools import partial

from pipeline.ingest.service import serve
from pipeline.ingest.warmup import is_warm, load_all_kernels
from pipeline.runtime.instance import Instance
from pipeline.runtime.process import run_process


def preload() -> None:
    if is_warm():
        load_all_kernels()


def _start_own_session() -> None:
    """Linux may share the CPU out by sessions, and an ingest cannot spare part of its share for readers."""
    with suppress(PermissionError):  # It has one already.
        # supervisord has made it the leader of a group, and a leader is refused a session.
        os.setpgid(0, os.getpgid(os.getppid()))
        os.setsid()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m pipeline.ingest", description=__doc__)
    parser.add_argument("--run-dir", required=True)
    parser.add_argument("--source", type=int, required=True, metavar="NUMBER")
    arguments = parser.parse_args()
    _start_own_session()
    run_process("ingest", partial(serve, Instance(arguments.run_dir), arguments.source))


if __name__ == "__main__":
    main()
