"""The ingest of one source. supervisord runs it."""

import argparse
from functools import partial

from pipeline.bus.instance import Instance
from pipeline.bus.runner import run_process
from pipeline.ingest.service import serve
from pipeline.ingest.warmup import is_warm, load_all_kernels


def preload() -> None:
    if is_warm():
        load_all_kernels()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m pipeline.ingest", description=__doc__)
    parser.add_argument("--run-dir", required=True)
    parser.add_argument("--source", type=int, required=True, metavar="NUMBER")
    arguments = parser.parse_args()
    run_process("ingest", partial(serve, Instance(arguments.run_dir), arguments.source))


if __name__ == "__main__":
    main()
