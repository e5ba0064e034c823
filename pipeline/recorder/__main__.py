"""A hub's recorder process. supervisord runs it."""

import argparse
from functools import partial

from pipeline.bus.heap import keep_heap_trimmed
from pipeline.bus.instance import Instance
from pipeline.bus.runner import run_process
from pipeline.recorder.service import serve


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m pipeline.recorder", description=__doc__)
    parser.add_argument("--run-dir", required=True)
    keep_heap_trimmed()
    run_process("recorder", partial(serve, Instance(parser.parse_args().run_dir)))


if __name__ == "__main__":
    main()
