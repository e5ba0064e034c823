"""A hub's trigger process. supervisord runs it."""

import argparse
from functools import partial

from pipeline.runtime.instance import Instance
from pipeline.runtime.process import keep_heap_trimmed, run_process
from pipeline.store.compiled import are_compiled
from pipeline.trigger.service import serve
from pipeline.trigger.warmup import load_trigger_kernels


def preload() -> None:
    if are_compiled("store", "trigger"):
        load_trigger_kernels()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m pipeline.trigger", description=__doc__)
    parser.add_argument("--run-dir", required=True)
    keep_heap_trimmed()
    run_process("trigger", partial(serve, Instance(parser.parse_args().run_dir)))


if __name__ == "__main__":
    main()
